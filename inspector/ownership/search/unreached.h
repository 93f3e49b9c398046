/* The blocks that no root reaches are mostly few, so the passes over them use a bitmap. */
#ifndef INSPECTOR_OWNERSHIP_SEARCH_UNREACHED_H
#define INSPECTOR_OWNERSHIP_SEARCH_UNREACHED_H

#include "inspector/ownership/ownership.h"

/* Fills in that bitmap, and clears the summaries that are still in those blocks' links. */
void unreached_find(struct ownership *ownership);

#endif
