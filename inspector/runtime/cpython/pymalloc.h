/*
 * pymalloc, which serves requests of up to 512 bytes. It maps arenas and cuts them into pools, each
 * with blocks of one size. Pools are found by their headers, so this needs no symbol.
 */
#ifndef INSPECTOR_RUNTIME_CPYTHON_PYMALLOC_H
#define INSPECTOR_RUNTIME_CPYTHON_PYMALLOC_H

#include "base/map.h"
#include "inspector/runtime/runtime.h"

enum { POOL_HEADER_BYTES = 48 };

struct pool {
    uint64_t start;
    uint32_t arena;      /* an index into the arenas below */
    uint32_t first_slot; /* the slots of all pools are numbered in address order */
    uint16_t slot_bytes, slots, used;
};

struct arena {
    struct range range; /* of the pools that it has ever used */
    uint32_t number;    /* pymalloc's own, which another interpreter may have too */
    uint64_t used_bytes;
};

struct pymalloc {
    unsigned shift; /* a pool has 1 << shift bytes */
    VECTOR(struct pool) list;
    VECTOR(struct arena) arenas;
    struct map by_address; /* the key is the address >> shift */
    uint32_t slot_count;
    number_list used; /* a bit for each slot */
};

/* MINOR is that of Python's version. */
void pymalloc_find(struct pymalloc *pymalloc, const struct snapshot *snapshot, unsigned minor);
void pymalloc_deinit(struct pymalloc *pymalloc);

/* Appends the memory of the arenas. For a snapshot that lacks the heap, this is an estimate. */
void pymalloc_list_memory(const struct pymalloc *pymalloc, const struct snapshot *snapshot,
                          range_list *out);

bool pymalloc_is_in(const struct snapshot *snapshot, struct range mapping);

static ALWAYS_INLINE const struct pool *pymalloc_at(const struct pymalloc *pymalloc,
                                                    uint64_t address)
{
    uint32_t index = map_get(&pymalloc->by_address, address >> pymalloc->shift);
    return index == MAP_ABSENT ? NULL : &pymalloc->list.items[index];
}

static inline struct range pool_slot_range(const struct pool *pool, uint32_t slot)
{
    uint64_t start = pool->start + POOL_HEADER_BYTES + (uint64_t)slot * pool->slot_bytes;
    return (struct range){start, start + pool->slot_bytes};
}

/* The slot with ADDRESS. It is not less than `slots` if the address is in none. */
static inline uint32_t pool_slot_at(const struct pool *pool, uint64_t address)
{
    return (uint32_t)(address - pool->start - POOL_HEADER_BYTES) / pool->slot_bytes;
}

static inline bool pymalloc_is_used(const struct pymalloc *pymalloc, const struct pool *pool,
                                    uint32_t slot)
{
    return slot < pool->slots && bitmap_test(pymalloc->used.items, pool->first_slot + slot);
}

#endif
