/* The breadth-first search that gives every node its link and its place. */
#ifndef INSPECTOR_ANALYSIS_MARKER_H
#define INSPECTOR_ANALYSIS_MARKER_H

#include "inspector/analysis/ownership.h"

/* The graph, the roots and the owners' places are ready. */
struct error *marker_run(struct ownership *ownership, struct workspace *workspace);

#endif
