/*
 * The chunks that a runtime has divided. Each chunk is one node, which belongs to the pool. After
 * the search, the bytes of its parts move from there to the steps of their holders.
 */
#ifndef INSPECTOR_OWNERSHIP_MANAGED_POOLS_H
#define INSPECTOR_OWNERSHIP_MANAGED_POOLS_H

#include "inspector/ownership/graph.h"
#include "inspector/ownership/path_tree.h"

struct pools {
    const struct managed_pools *managed; /* NULL if no chunk is divided */
    VECTOR(struct pool_chunk) chunks;    /* that are objects, or fill a used block; by address */
    struct map nodes;                    /* from a block's number to its index among the chunks */
    struct tally totals[PART_STATE_COUNT];
};

/* Declares PART as a pointer to each part of the chunk in turn. */
#define POOLS_EACH_PART(part, pools, chunk)                                                  \
    for (const struct pool_part *part = (pools)->managed->parts.items + (chunk)->first_part; \
         (part) < (pools)->managed->parts.items + (chunk)->first_part + (chunk)->part_count; \
         (part)++)

void pools_init(struct pools *pools, const struct graph *graph,
                const struct managed_pools *managed);
void pools_deinit(struct pools *pools);

struct tally pools_tally(const struct snapshot *snapshot, const struct pool_chunk *chunk,
                         const struct pool_part *part);

/* NULL if ADDRESS is in no divided chunk. */
const struct pool_part *pools_find_part(const struct pools *pools, uint64_t address);

#endif
