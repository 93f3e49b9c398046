/* A truncated core has the first part of the heap, but lacks libc's data at higher addresses. The
 * chunks can still be walked, and they show what filled the process. */
#include "inspector/heap/glibc/glibc.h"

enum { HEAP_SIZE_FIELD = 16, CONVINCING_CHUNKS = 32 };

/* Chunks begin within two pages, after a heap_info and arena or a static program's TLS. */
static void try_span(struct glibc *glibc, struct range range, uint32_t arena)
{
    struct cursor cursor = {.snapshot = glibc->snapshot};
    struct glibc_span span = {range, range, .arena = arena};
    for (uint64_t at = range.start;
         at < MIN(range.start + 2 * MIN_PAGE_BYTES, range.end - CHUNK_MIN_SIZE);
         at += CHUNK_ALIGNMENT) {
        uint64_t header = memory_word(glibc->memory, at + CHUNK_SIZE_FIELD);
        if ((header & CHUNK_PREVIOUS_USED) &&
            glibc_follow_chunks(&cursor, &span, at, CONVINCING_CHUNKS)) {
            span.range.start = at;
            VECTOR_PUSH(&glibc->spans, span);
            return;
        }
    }
}

static uint32_t number_arena(struct glibc *glibc, uint64_t address)
{
    VECTOR_EACH (arena, &glibc->arenas)
        if (*arena == address)
            return (uint32_t)(arena - glibc->arenas.items);
    VECTOR_PUSH(&glibc->arenas, address);
    return (uint32_t)glibc->arenas.count - 1;
}

bool glibc_salvage(struct glibc *glibc)
{
    number_arena(glibc, 0);
    VECTOR_EACH (mapping, &glibc->snapshot->mappings) {
        if (mapping->type != MAPPING_ANONYMOUS || !mapping->writable)
            continue;
        struct range rest = mapping->range;
        for (uint64_t arena, size; rest.start % HEAP_MAX_SIZE == 0 && range_size(rest);
             rest.start = MIN(rest.start + HEAP_MAX_SIZE, rest.end)) {
            arena = memory_word(glibc->memory, rest.start);
            size = memory_word(glibc->memory, rest.start + HEAP_SIZE_FIELD);
            if (!arena || arena % HEAP_MAX_SIZE >= MIN_PAGE_BYTES || !size ||
                size % MIN_PAGE_BYTES || size > MIN(range_size(rest), HEAP_MAX_SIZE))
                break;
            try_span(glibc, (struct range){rest.start, rest.start + size},
                     number_arena(glibc, arena));
        }
        if (rest.start == mapping->range.start)
            try_span(glibc, rest, 0);
    }
    return glibc->spans.count > 0;
}
