/*
 * Most blocks are small, and have one pointer or none. All cores sum those up first, in the order
 * of their addresses. The search, which must keep its order, then passes them without reading them.
 */
#ifndef INSPECTOR_OWNERSHIP_SUMMARIES_H
#define INSPECTOR_OWNERSHIP_SUMMARIES_H

#include "inspector/ownership/graph.h"
#include "inspector/ownership/types.h"

/* The block is resident and has no vtable. Its pointer leads to the first two words of a block. */
struct summary {
    uint32_t words : 6; /* its size; 0 if the block has no summary */
    uint32_t is_string : 1;
    uint32_t field : 4;    /* the word that has the pointer */
    int32_t distance : 21; /* from its number to that of the other block; 0 if it has no pointer */
};

/* Returns one for each block, from the workspace; or NULL if that has no memory to spare. */
struct summary *summaries_create(const struct graph *graph, const struct types *types);

#endif
