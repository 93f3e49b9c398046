/*
 * A core that is cut off has the heap's first part, and not libc's data, which lies higher. Its
 * chunks can still be walked, and they show what filled the process.
 */
#include "inspector/heap/glibc.h"

enum { HEAP_SIZE_FIELD = 16, CONVINCING_CHUNKS = 32 };
#define HEAP_ALIGNMENT (64 * MIB)

/* Chunks begin within a page or two: after a heap's record and its arena, or a static program's
 * TLS. */
static void try_span(struct glibc *glibc, struct range range, uint32_t arena)
{
    struct cursor cursor = {.snapshot = glibc->snapshot};
    struct heap_span span = {range, range, .arena = arena};
    for (uint64_t at = range.start;
         at < MIN(range.start + 2 * PAGE_BYTES, range.end - CHUNK_MIN_SIZE); at += HEAP_GRANULE) {
        uint64_t header = memory_word(glibc->memory, at + CHUNK_SIZE_FIELD);
        if ((header & CHUNK_PREVIOUS_USED) &&
            glibc_follow_chunks(&cursor, &span, at, CONVINCING_CHUNKS)) {
            span.range.start = at;
            VECTOR_PUSH(&glibc->heap->spans, span);
            return;
        }
    }
}

static uint32_t number_arena(struct heap *heap, uint64_t address)
{
    VECTOR_EACH (arena, &heap->arenas)
        if (arena->address == address)
            return (uint32_t)(arena - heap->arenas.items);
    VECTOR_PUSH(&heap->arenas, (struct heap_arena){.address = address});
    return (uint32_t)heap->arenas.count - 1;
}

bool glibc_salvage(struct glibc *glibc)
{
    struct heap *heap = glibc->heap;
    number_arena(heap, 0);
    VECTOR_EACH (mapping, &glibc->snapshot->mappings) {
        if (mapping->type != MAPPING_ANONYMOUS || !mapping->writable)
            continue;
        struct range rest = mapping->range;
        for (uint64_t arena, size; rest.start % HEAP_ALIGNMENT == 0 && range_size(rest);
             rest.start = MIN(rest.start + HEAP_ALIGNMENT, rest.end)) {
            arena = memory_word(glibc->memory, rest.start);
            size = memory_word(glibc->memory, rest.start + HEAP_SIZE_FIELD);
            if (!arena || arena % HEAP_ALIGNMENT >= PAGE_BYTES || !size || size % PAGE_BYTES ||
                size > MIN(range_size(rest), HEAP_ALIGNMENT))
                break;
            try_span(glibc, (struct range){rest.start, rest.start + size},
                     number_arena(heap, arena));
        }
        if (rest.start == mapping->range.start)
            try_span(glibc, rest, 0);
    }
    heap->incomplete = heap->free_uncertain = true;
    return heap->spans.count > 0;
}
