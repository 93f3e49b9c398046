/* Finds heaps that no arena leads to. A truncated core lacks libc's data, and an arena or a heap's
 * header may be in swap. The chunks can still be walked, and they show what filled the process. */
#include "inspector/heap/glibc/glibc.h"

enum { HEAP_SIZE_FIELD = 16, CHUNKS_OF_A_HEAP = 32, MAX_ARENA_BYTES = 2200 };

/* Chunks begin within two pages, after a heap_info and arena or a static program's TLS. */
static bool try_span(struct glibc *glibc, struct range range, uint32_t arena)
{
    struct cursor cursor = {.snapshot = glibc->snapshot};
    struct glibc_span span = {range, range, .arena = arena};
    for (uint64_t at = range.start;
         at < MIN(range.start + 2 * MIN_PAGE_BYTES, range.end - CHUNK_MIN_SIZE);
         at += CHUNK_ALIGNMENT) {
        uint64_t header = memory_word(glibc->memory, at + CHUNK_SIZE_FIELD);
        if ((header & CHUNK_PREVIOUS_USED) &&
            glibc_follow_chunks(&cursor, &span, at, CHUNKS_OF_A_HEAP)) {
            span.range.start = at;
            VECTOR_PUSH(&glibc->spans, span);
            return true;
        }
    }
    return false;
}

/* ADDRESS is that of the arena's first heap, or 0 for the main arena. */
static uint32_t number_arena(struct glibc *glibc, uint64_t address)
{
    VECTOR_EACH (arena, &glibc->arenas)
        if (*arena == address || (address && *arena - address < MIN_PAGE_BYTES))
            return (uint32_t)(arena - glibc->arenas.items);
    VECTOR_PUSH(&glibc->arenas, address);
    return (uint32_t)glibc->arenas.count - 1;
}

/* The walk finds its own way to the first chunk that can be read. */
static void add_whole_span(struct glibc *glibc, struct range range, uint32_t arena)
{
    VECTOR_PUSH(&glibc->spans, (struct glibc_span){range, range, .arena = arena});
}

/* Without its header, a heap is known by its unused reservation, or by the flag in its chunks. */
static bool is_headless_heap(const struct glibc *glibc, struct range range)
{
    const struct mapping *rest = RANGE_FIND(&glibc->snapshot->mappings, range.end);
    if (RANGE_FIND(glibc->foreign, range.start))
        return false;
    if (rest && !rest->readable && range_size(range) < HEAP_MAX_SIZE &&
        rest->range.end == range.start + HEAP_MAX_SIZE)
        return true;
    struct cursor cursor = {.snapshot = glibc->snapshot};
    uint64_t first =
        glibc_resynchronize(&cursor, &(struct glibc_span){range, .arena = 1}, range.start);
    uint64_t header = memory_word(glibc->memory, first + CHUNK_SIZE_FIELD);
    uint64_t second = first + align_down(header, CHUNK_ALIGNMENT);
    return first < range.end &&
           (header | memory_word(glibc->memory, second + CHUNK_SIZE_FIELD)) & CHUNK_NON_MAIN;
}

/* Returns whether RANGE begins with a heap of a thread arena. */
static bool try_heap(struct glibc *glibc, struct range range)
{
    VECTOR_EACH (span, &glibc->spans)
        if (range_contains(span->region, range.start))
            return true;
    uint64_t arena, size = memory_word(glibc->memory, range.start + HEAP_SIZE_FIELD);
    if (!memory_read_word(glibc->memory, range.start, &arena)) {
        bool is_heap = is_headless_heap(glibc, range);
        if (is_heap)
            add_whole_span(glibc, range, number_arena(glibc, range.start));
        return is_heap;
    }
    if (arena < HEAP_MAX_SIZE || arena % HEAP_MAX_SIZE >= MIN_PAGE_BYTES || !size ||
        size % MIN_PAGE_BYTES || size > range_size(range))
        return false;
    range.end = range.start + size;
    uint32_t number = number_arena(glibc, align_down(arena, HEAP_MAX_SIZE));
    if (!try_span(glibc, range, number))
        add_whole_span(glibc, range, number);
    return true;
}

/* What is left of a main arena lies next to missing memory. Its pointers are not the program's. */
static void hide_main_arena(struct glibc *glibc)
{
    VECTOR_EACH (segment, &glibc->libc->segments) {
        struct range data = module_segment_data(segment);
        VECTOR_EACH (extent, &glibc->snapshot->extents) {
            struct range near = {extent->range.start - MAX_ARENA_BYTES,
                                 extent->range.end + MAX_ARENA_BYTES};
            if (!extent->bytes && range_size(range_intersect(near, data)))
                VECTOR_PUSH(&glibc->heap->metadata, range_intersect(near, data));
        }
    }
}

/* A damaged core may have a mapping of any size, so this skips to a part that has bytes, or to the
 * last part, which may be known by its reservation. */
static uint64_t next_place(const struct snapshot *snapshot, struct range mapping, uint64_t place)
{
    uint64_t next = place + HEAP_MAX_SIZE, found = mapping.end - 1;
    for (size_t i = RANGE_SEARCH(&snapshot->extents, next);
         i < snapshot->extents.count && snapshot->extents.items[i].range.start < found; i++)
        if (snapshot->extents.items[i].bytes)
            found = snapshot->extents.items[i].range.start;
    return MAX(next, align_down(found, HEAP_MAX_SIZE));
}

bool glibc_salvage(struct glibc *glibc)
{
    bool has_main_arena = glibc->arenas.count;
    if (!has_main_arena)
        number_arena(glibc, 0);
    VECTOR_EACH (mapping, &glibc->snapshot->mappings) {
        if (mapping->type != MAPPING_ANONYMOUS || !mapping->writable)
            continue;
        bool starts_with_heap = false;
        for (uint64_t at = align_up(mapping->range.start, HEAP_MAX_SIZE); at < mapping->range.end;
             at = next_place(glibc->snapshot, mapping->range, at))
            starts_with_heap |=
                try_heap(glibc, (struct range){at, MIN(at + HEAP_MAX_SIZE, mapping->range.end)}) &&
                at == mapping->range.start;
        struct cursor cursor = {.snapshot = glibc->snapshot};
        struct range range = mapping->range;
        if (!has_main_arena && !starts_with_heap && !try_span(glibc, range, 0) &&
            strcmp(mapping->path, "[heap]") == 0 &&
            glibc_resynchronize(&cursor, &(struct glibc_span){.range = range}, range.start) <
                range.end)
            add_whole_span(glibc, range, 0);
    }
    if (!has_main_arena && glibc->libc && glibc->spans.count)
        hide_main_arena(glibc);
    return glibc->spans.count > 0;
}
