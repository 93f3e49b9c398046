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

/* These arrays are by node. All zero has none. */
struct summaries {
    struct workspace *workspace;
    struct summary *items;
    /* Only if most pointers lead far away, as in a list whose nodes are in random order. */
    uint32_t *distances; /* in place of those in the items */
    uint32_t *ahead;     /* the distance to the block that is eight pointers on */
};

/* Makes none if the workspace has no memory to spare, or if fewer than LEAST_SHARE of the blocks
 * would have one. */
void summaries_init(struct summaries *summaries, const struct graph *graph,
                    const struct types *types, double least_share);
void summaries_deinit(struct summaries *summaries);

static inline bool summaries_have(const struct summaries *summaries, uint32_t node)
{
    return summaries->items && summaries->items[node].words;
}

/* The block that NODE points at, or NODE itself. */
static inline uint32_t summaries_target(const struct summaries *summaries, uint32_t node)
{
    return node + (summaries->distances ? summaries->distances[node]
                                        : (uint32_t)summaries->items[node].distance);
}

#endif
