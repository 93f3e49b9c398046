/* Where no allocator can be walked, the recorder still knows the blocks that it has seen. */
#ifndef INSPECTOR_LEDGER_KNOWN_BLOCKS_H
#define INSPECTOR_LEDGER_KNOWN_BLOCKS_H

#include "inspector/ledger/allocations.h"

struct known_blocks {
    const struct regions *regions;
    const struct live_allocations *allocations;
    bool has_recorded; /* the recorded blocks stand in for the heap */
};

/* Decides whether they can, and adds the doubts about a heap that was not walked. */
struct known_blocks known_blocks_find(const struct regions *regions,
                                      const struct live_allocations *allocations,
                                      doubt_list *doubts);

/* The index of those blocks. */
struct error *known_blocks_index(const struct known_blocks *known, struct heap **out);

#endif
