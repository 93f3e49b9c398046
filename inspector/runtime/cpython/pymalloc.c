#include "inspector/runtime/cpython/pymalloc.h"

/* 3.10 made pools and arenas four times as large. */
enum { OLD_SHIFT = 12, NEW_SHIFT = 14, POOLS_IN_ARENA = 64, ALIGNMENT = 16, CLASSES = 32 };

struct header {
    uint32_t used, padding;
    uint64_t first_free, next_pool, previous_pool;
    uint32_t arena, size_class, untouched_offset, last_offset;
};

static bool read_header(const struct snapshot *snapshot, uint64_t start, unsigned shift,
                        struct header *out)
{
    uint64_t size = UINT64_C(1) << shift;
    return memory_read(&snapshot->memory, start, sizeof *out, out) && out->size_class < CLASSES &&
           out->last_offset + (out->size_class + 1) * ALIGNMENT == size &&
           out->untouched_offset - POOL_HEADER_BYTES <= size &&
           (!out->first_free || out->first_free - start < size);
}

/* The list of free blocks lacks those that have never been handed out. */
static void find_used_slots(struct pymalloc *pymalloc, const struct snapshot *snapshot,
                            struct pool *pool, const struct header *header)
{
    uint32_t touched = MIN(pool->slots, pool_slot_at(pool, pool->start + header->untouched_offset));
    for (uint32_t word = 0; word < bitmap_words(pool->slots); word++) {
        uint32_t count = header->used ? touched - MIN(touched, 64 * word) : 0;
        VECTOR_PUSH(&pymalloc->used, count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1);
        pool->used += MIN(count, 64);
    }
    struct cursor cursor = {.snapshot = snapshot};
    for (uint64_t block = header->first_free; (block ^ pool->start) >> pymalloc->shift == 0;) {
        uint32_t slot = pool_slot_at(pool, block), bit = pool->first_slot + slot;
        if (block % ALIGNMENT || !pymalloc_is_used(pymalloc, pool, slot))
            break;
        pymalloc->used.items[bit / 64] &= ~(UINT64_C(1) << bit % 64);
        pool->used--;
        if (!cursor_read_word(&cursor, block, &block))
            break;
    }
}

static void add_pool(struct pymalloc *pymalloc, const struct snapshot *snapshot, uint64_t start,
                     const struct header *header)
{
    uint64_t size = UINT64_C(1) << pymalloc->shift;
    const struct arena *last = VECTOR_LAST(&pymalloc->arenas);
    if (!last || last->range.end != start || last->number != header->arena)
        VECTOR_PUSH(&pymalloc->arenas, (struct arena){{start, start}, .number = header->arena});
    uint16_t slot_bytes = (uint16_t)((header->size_class + 1) * ALIGNMENT);
    struct pool pool = {start, (uint32_t)pymalloc->arenas.count - 1, pymalloc->slot_count,
                        slot_bytes, .slots = (uint16_t)((size - POOL_HEADER_BYTES) / slot_bytes)};
    find_used_slots(pymalloc, snapshot, &pool, header);
    pymalloc->slot_count = (uint32_t)(64 * pymalloc->used.count);
    pymalloc->arenas.items[pool.arena].range.end += size;
    pymalloc->arenas.items[pool.arena].used_bytes += (uint64_t)pool.used * slot_bytes;
    map_put(&pymalloc->by_address, start >> pymalloc->shift, (uint32_t)pymalloc->list.count);
    VECTOR_PUSH(&pymalloc->list, pool);
}

static bool may_have_pools(const struct mapping *mapping)
{
    return mapping && mapping->type == MAPPING_ANONYMOUS && mapping->writable;
}

static void find_pools(struct pymalloc *pymalloc, const struct snapshot *snapshot)
{
    uint64_t size = UINT64_C(1) << pymalloc->shift;
    struct header header;
    VECTOR_EACH (extent, &snapshot->extents)
        for (uint64_t at = align_up(extent->range.start, size);
             extent->bytes && range_contains(extent->range, at) && pymalloc->slot_count < INT32_MAX;
             at += size)
            if (read_header(snapshot, at, pymalloc->shift, &header) &&
                may_have_pools(RANGE_FIND(&snapshot->mappings, at)))
                add_pool(pymalloc, snapshot, at, &header);
}

void pymalloc_find(struct pymalloc *pymalloc, const struct snapshot *snapshot, unsigned minor)
{
    pymalloc_deinit(pymalloc);
    *pymalloc = (struct pymalloc){.shift = minor < 10 ? OLD_SHIFT : NEW_SHIFT};
    if (snapshot->scope == SCOPE_ALL)
        find_pools(pymalloc, snapshot);
}

void pymalloc_deinit(struct pymalloc *pymalloc)
{
    VECTOR_DEINIT(&pymalloc->list);
    VECTOR_DEINIT(&pymalloc->arenas);
    VECTOR_DEINIT(&pymalloc->used);
    map_deinit(&pymalloc->by_address);
}

/* Each pool that is read from the running process stands for the memory up to the next one. */
static void sample(const struct snapshot *snapshot, unsigned shift, struct range mapping,
                   range_list *out)
{
    enum { MAX_SAMPLES = 4096 };
    uint64_t size = UINT64_C(1) << shift;
    uint64_t stride =
        MAX(size * POOLS_IN_ARENA / 4, align_up(range_size(mapping) / MAX_SAMPLES, size));
    struct header header;
    for (uint64_t at = align_up(mapping.start, size); range_contains(mapping, at); at += stride) {
        if (read_header(snapshot, at, shift, &header))
            range_list_append(out, range_intersect(mapping, (struct range){at, at + stride}));
        live_forget(snapshot->live, NULL);
    }
}

void pymalloc_list_memory(const struct pymalloc *pymalloc, const struct snapshot *snapshot,
                          range_list *out)
{
    VECTOR_EACH (arena, &pymalloc->arenas)
        range_list_append(out, arena->range);
    VECTOR_EACH (mapping, &snapshot->mappings)
        if (snapshot->live && may_have_pools(mapping) && !starts_with(mapping->path, "[heap"))
            sample(snapshot, pymalloc->shift, mapping->range, out);
}

bool pymalloc_is_in(const struct snapshot *snapshot, struct range mapping)
{
    enum { TRIED = 4 };
    struct header header;
    uint64_t end = MIN(mapping.end, mapping.start + MIB);
    for (uint64_t at = align_up(mapping.start, 1 << NEW_SHIFT); at < end; at += MIB / TRIED)
        if (read_header(snapshot, at, NEW_SHIFT, &header) ||
            read_header(snapshot, at, OLD_SHIFT, &header))
            return true;
    return false;
}
