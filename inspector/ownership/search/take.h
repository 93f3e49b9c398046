/* The rules by which a word holds a node. For the search alone. */
#ifndef INSPECTOR_OWNERSHIP_SEARCH_TAKE_H
#define INSPECTOR_OWNERSHIP_SEARCH_TAKE_H

#include "inspector/ownership/search/search.h"

/* A block with a header has at least this much, so a pointer to its first words needs no check. */
enum { SMALLEST_BLOCK = 24 };
/* In a wider level, the search prefetches for the entries that come next. */
enum { NARROW_LEVEL = 1024 };

/* Returns the block's summary, or 0. Two threads may both claim a block, and then both visit it,
 * which does no harm. */
static ALWAYS_INLINE uint32_t take_claim(struct search *search, uint32_t node, struct link link)
{
    struct link before = search_link(search, node);
    __atomic_store(&search->links[node], &link, __ATOMIC_RELAXED);
    return search->summaries.are_made && !before.path_step ? before.holder : 0;
}

static ALWAYS_INLINE void take_enqueue(struct search *search, struct summed block)
{
    const struct summaries *summaries = &search->summaries;
    uint32_t later = summaries->ahead ? block.node + summaries->ahead[block.node]
                                      : summaries_target(summaries, block.node, block.summary);
    __builtin_prefetch(&search->links[later], 1);
    if (summaries->ahead) {
        __builtin_prefetch(&summaries->distances[later]);
        __builtin_prefetch(&summaries->ahead[later]);
    }
    search_enqueue(search, entry_pack(block));
}

/* The slow paths of the functions below. */
void take_pointer(struct search *search, const struct holder *holder, uint64_t address,
                  uint64_t value, uint32_t node, uint64_t start);
void take_leader(struct search *search, const struct holder *holder, uint64_t value);
void take_rival(struct search *search, const struct holder *holder, uint32_t node);
void take_tagged(struct search *search, const struct holder *holder, uint64_t address,
                 uint64_t value);

static ALWAYS_INLINE void take_candidate(struct search *search, const struct holder *holder,
                                         uint64_t address, uint64_t value, uint32_t node,
                                         uint64_t start)
{
    struct link link = search_link(search, node);
    if (!link.path_step || (link.path_step & PENDING))
        take_pointer(search, holder, address, value, node, start);
    else if (link.holder != search->watched)
        return;
    else if (search->mode == MODE_LOST)
        take_leader(search, holder, value);
    else if (value - start < SMALLEST_BLOCK)
        take_rival(search, holder, node);
}

static ALWAYS_INLINE void take_word(struct search *search, const struct holder *holder,
                                    uint64_t address, uint64_t value)
{
    uint32_t node;
    uint64_t start;
    if (graph_candidate(&search->pointers, value, &node, &start))
        take_candidate(search, holder, address, value, node, start);
    else if (value > search->ownership->graph.address_bits)
        take_tagged(search, holder, address, value);
}

#endif
