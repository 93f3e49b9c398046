/*
 * Where no allocator can be walked, two other sources know some of its blocks: the recorder, and a
 * runtime whose objects state the sizes of their buffers. Each has an allocator's table.
 */
#ifndef INSPECTOR_LEDGER_KNOWN_BLOCKS_H
#define INSPECTOR_LEDGER_KNOWN_BLOCKS_H

#include "inspector/ledger/allocations.h"

struct known_blocks {
    const struct regions *regions;
    const struct live_allocations *allocations;
    bool has_recorded, has_sized; /* whether each source can serve */
};

/* Decides which sources serve, and adds the doubts about a heap that was not walked. */
struct known_blocks known_blocks_find(const struct regions *regions,
                                      const struct live_allocations *allocations,
                                      doubt_list *doubts);

/* The index of those blocks. The sized ones take a pass over the runtime's heap. */
struct error *known_blocks_index(const struct known_blocks *known, bool with_sized,
                                 struct heap **out);

#endif
