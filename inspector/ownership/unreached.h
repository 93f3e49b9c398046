/* The blocks that no root reaches. They are mostly few, so the passes over them use a bitmap. */
#ifndef INSPECTOR_OWNERSHIP_UNREACHED_H
#define INSPECTOR_OWNERSHIP_UNREACHED_H

#include "base/bitmap.h"
#include "inspector/ownership/ownership.h"

struct unreached {
    const struct ownership *ownership;
    number_list bitmap;
    uint64_t count;
};

/* This also clears the summaries that are still in their links. */
void unreached_find(struct unreached *unreached, const struct ownership *ownership);
void unreached_deinit(struct unreached *unreached);

/* The first of them from NODE on, or the number of blocks. */
static inline uint32_t unreached_next(const struct unreached *unreached, uint32_t node)
{
    return (uint32_t)bitmap_next(unreached->bitmap.items, node,
                                 unreached->ownership->graph.heap->block_count);
}

#endif
