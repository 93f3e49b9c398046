/*
 * Most blocks are small, and have one pointer or none. All cores sum those up first, in the order
 * of their addresses. The search, which must keep its order, then passes them without reading them.
 *
 * A summary takes no memory. It is in the block's link, in place of the holder, until the block is
 * claimed. From then until the visit, it is in the search's queue.
 */
#ifndef INSPECTOR_OWNERSHIP_SEARCH_SUMMARIES_H
#define INSPECTOR_OWNERSHIP_SEARCH_SUMMARIES_H

#include "inspector/ownership/ownership.h"

enum { SUMMARY_BITS = 30, SUMMARY_NODE_BITS = 28, SUMMARY_OF_STRING = 15 };

/*
 * A block with a summary is resident and has no vtable. Its pointer leads to the first two words of
 * a block. These are the parts of a summary, which is 0 for any other block.
 */
static inline uint64_t summary_size(uint32_t summary)
{
    return UINT64_C(8) * (summary & 63);
}

/* The word that has the pointer, or SUMMARY_OF_STRING. */
static inline uint32_t summary_word(uint32_t summary)
{
    return summary >> 6 & 15;
}

/* From the block's number to that of the other block; 0 if it has no pointer. */
static inline uint32_t summary_distance(uint32_t summary)
{
    return (uint32_t)((int32_t)(summary << (32 - SUMMARY_BITS)) >> (42 - SUMMARY_BITS));
}

/* All zero has none. */
struct summaries {
    bool are_made, are_nearly_all;
    /* By node, and only if many pointers lead far away, as in a list whose nodes are in random
     * order. */
    uint32_t *distances; /* in place of those in the summaries */
    uint32_t *ahead;     /* the distance to the block that is eight pointers on */
    struct workspace *workspace;
};

/* Makes none if fewer than LEAST_SHARE of the blocks would have one. */
void summaries_init(struct summaries *summaries, const struct ownership *ownership,
                    double least_share);
void summaries_deinit(struct summaries *summaries);

/* The block that NODE points at, or NODE itself. */
static inline uint32_t summaries_target(const struct summaries *summaries, uint32_t node,
                                        uint32_t summary)
{
    return node + (summaries->distances ? summaries->distances[node] : summary_distance(summary));
}

#endif
