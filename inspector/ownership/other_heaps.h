/*
 * Finds the anonymous mappings that are heaps which whymem cannot walk. Each such heap becomes an
 * owner of its own. Otherwise it would go to whichever global happens to point at its first block.
 */
#ifndef INSPECTOR_OWNERSHIP_OTHER_HEAPS_H
#define INSPECTOR_OWNERSHIP_OTHER_HEAPS_H

#include "inspector/ownership/roots.h"
#include "inspector/runtime/runtimes.h"

/* The roots have the globals already. This adds owners, and fills in `heap_nodes`. */
void other_heaps_find(struct roots *roots, const struct graph *graph,
                      const struct runtimes *runtimes);

#endif
