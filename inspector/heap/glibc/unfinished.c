/*
 * Finds the free chunk whose header a thread was about to write. Until then, the header is whatever
 * lay there before, and can lead the walk through blocks that were freed long ago.
 */
#include "inspector/heap/glibc/glibc.h"

/* Whether the header that follows CHUNK says that all of it is one free chunk. */
static bool has_footer(const struct glibc *glibc, struct range chunk)
{
    return range_size(chunk) && memory_word(glibc->memory, chunk.end) == range_size(chunk) &&
           !(memory_word(glibc->memory, chunk.end + CHUNK_SIZE_FIELD) & CHUNK_PREVIOUS_USED);
}

/*
 * To split a chunk, malloc puts the rest in a bin, shrinks the chunk to FIRST, and then writes the
 * header and the footer of the rest. Until then, the footer has the size of the whole, and the size
 * of the rest is only in a register. Earlier merges have left such footers inside the rest too.
 */
static struct range find_rest(const struct glibc *glibc, const struct glibc_span *span,
                              const struct thread *thread, struct range first)
{
    struct cursor cursor = {.snapshot = glibc->snapshot};
    struct range rest = {first.end, first.end};
    if (!glibc_is_in_bin(&cursor, &cursor, rest.start) ||
        has_footer(glibc, (struct range){rest.start, glibc_chunk_end(glibc, rest.start)}))
        return rest;
    for (unsigned i = 0; i < glibc->snapshot->processor->register_count; i++) {
        uint64_t end = rest.start + align_down(thread->registers.values[i], CHUNK_ALIGNMENT);
        if (end > rest.end && end < span->range.end &&
            has_footer(glibc, (struct range){first.start, end}) &&
            glibc_follow_chunks(&cursor, span, end, CONVINCING_CHUNKS))
            rest.end = end;
    }
    return rest;
}

void glibc_find_unfinished(struct glibc *glibc, const struct thread *thread)
{
    for (unsigned i = 0; i < glibc->snapshot->processor->register_count; i++) {
        uint64_t start = thread->registers.values[i];
        struct glibc_span *span = start % CHUNK_ALIGNMENT ? NULL : RANGE_FIND(&glibc->spans, start);
        if (!span)
            continue;
        struct range chunk = {start, glibc_chunk_end(glibc, start)}, found = {0};
        /* The top chunk's header and the arena's pointer to it change one after the other. */
        if (chunk.end == span->range.end && start < span->top)
            found = (struct range){start, span->top};
        else if (chunk.end > start && chunk.end < span->range.end)
            found = find_rest(glibc, span, thread, chunk);
        if (range_size(found))
            span->unfinished = found;
    }
}
