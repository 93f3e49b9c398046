/* The breadth-first search that gives every node its link and its path step. */
#ifndef INSPECTOR_OWNERSHIP_SEARCH_MARKER_H
#define INSPECTOR_OWNERSHIP_SEARCH_MARKER_H

#include "inspector/ownership/ownership.h"

/* The graph, the roots and the owners' path steps are ready. */
struct error *marker_run(struct ownership *ownership, struct workspace *workspace);

#endif
