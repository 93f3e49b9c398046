/* Answers questions about pointers, threads and free memory after the heap has been walked. */
#include "inspector/heap/glibc/glibc.h"

bool glibc_may_be_in_use_by(const struct glibc *glibc, const struct thread *thread)
{
    const struct snapshot *snapshot = glibc->snapshot;
    if (!thread->in_syscall)
        return glibc->libc && range_contains(glibc->libc->range, thread_pc(snapshot, thread));
    /* An arena begins with its lock, which is then the first argument of a futex call. */
    VECTOR_EACH (arena, &glibc->arenas)
        if (*arena == thread->registers.values[snapshot->processor->first_argument])
            return true;
    return false;
}

uint64_t glibc_chunk_end(const struct glibc *glibc, uint64_t chunk)
{
    return chunk +
           align_down(memory_word(glibc->memory, chunk + CHUNK_SIZE_FIELD), CHUNK_ALIGNMENT);
}

static bool find_free_chunk(const struct glibc *glibc, uint64_t address, struct range *out)
{
    const struct glibc_span *span = RANGE_FIND(&glibc->spans, address);
    const struct heap_run *run = RANGE_FIND(&glibc->heap->runs, address);
    struct cursor cursor = {.snapshot = glibc->snapshot};
    struct block block;
    if (!span || !run || RANGE_FIND(&glibc->heap->unwalked, address) ||
        heap_find(glibc->heap, &cursor, address, &block))
        return false;
    if (span->top && address >= span->top) {
        *out = (struct range){span->top, span->range.end};
        return true;
    }
    /* Every chunk between the used block before the address and the one after it is free. */
    uint32_t number;
    uint64_t start;
    out->end = heap_run_candidate(run, address, &number, &start)
                   ? glibc_chunk_end(glibc, start - CHUNK_HEADER)
                   : span->range.start;
    do {
        *out = (struct range){out->end, glibc_chunk_end(glibc, out->end)};
    } while (out->end > out->start && out->end <= address);
    return range_contains(*out, address) &&
           !heap_find(glibc->heap, &cursor, out->start + CHUNK_HEADER, &block);
}

bool glibc_find_free(const void *state, uint64_t address, struct free_block *out)
{
    if (!find_free_chunk(state, address, &out->chunk))
        return false;
    /* A used chunk's data extends into the first word of the next chunk's header. */
    out->block = (struct range){out->chunk.start + CHUNK_HEADER, out->chunk.end + 8};
    return true;
}

static bool find_block_of_chunk(const struct glibc *glibc, uint64_t chunk, struct block *out)
{
    struct cursor cursor = {.snapshot = glibc->snapshot};
    return heap_find(glibc->heap, &cursor, chunk + CHUNK_HEADER, out) &&
           out->range.start == chunk + CHUNK_HEADER;
}

/* Reads the block's first word as a fastbin link. Returns the next chunk, or 0. */
static uint64_t next_in_fastbin(const struct glibc *glibc, struct range block)
{
    enum { LARGEST_FAST_BLOCK = 168 };
    struct block next;
    uint64_t stored = memory_word(glibc->memory, block.start);
    const uint64_t links[] = {stored ^ block.start >> 12, stored};
    for (size_t i = 0; i < ARRAY_SIZE(links) && range_size(block) <= LARGEST_FAST_BLOCK; i++)
        if (find_block_of_chunk(glibc, links[i], &next) &&
            range_size(next.range) == range_size(block))
            return links[i];
    return 0;
}

/* Inside malloc and free, a thread refers to its chunk only by the address of the header. That
 * address is in a register, or on the stack if the thread is waiting for a lock. */
void glibc_find_blocks_in_hand(const void *state, const struct thread *thread, range_list *out)
{
    enum { SAVED_WORDS = 32 };
    const struct glibc *glibc = state;
    uint64_t count = glibc->snapshot->processor->register_count;
    uint64_t sp = thread_sp(glibc->snapshot, thread);
    if (!glibc_may_be_in_use_by(glibc, thread))
        return;
    for (uint64_t i = 0; i < count + SAVED_WORDS; i++) {
        uint64_t chunk = i < count ? thread->registers.values[i]
                                   : memory_word(glibc->memory, sp + 8 * (i - count));
        /* The chunk may be the head of a fastbin that the thread has detached to empty it. */
        struct block block;
        for (uint32_t left = glibc->heap->block_count;
             left && find_block_of_chunk(glibc, chunk, &block); left--) {
            VECTOR_PUSH(out, block.range);
            chunk = next_in_fastbin(glibc, block.range);
        }
    }
}

/*
 * malloc leaves free-list links in the blocks that it returns, and one link can hide a whole lost
 * list. A link points at a header, which is also the last word of the previous block. A program
 * points there only at a list node that ends a structure. Such a pointer comes from the same field
 * of another structure, or from a table that holds only such pointers.
 */
bool glibc_is_stale_link(const void *state, struct range holder, uint64_t address)
{
    enum { LINK_BYTES = 32, WINDOW = 64 };
    const struct glibc *glibc = state;
    if (address + 8 == holder.end)
        return false;
    struct range window =
        range_intersect(holder, (struct range){address - WINDOW, address + WINDOW});
    bool is_table = false;
    for (uint64_t at = window.start; at < window.end; at += 8) {
        uint64_t word = memory_word(glibc->memory, at);
        if (word && (word % CHUNK_ALIGNMENT || !RANGE_FIND(&glibc->spans, word)))
            return true;
        is_table |= word && at >= holder.start + LINK_BYTES;
    }
    return !is_table;
}

bool glibc_was_large_block(const void *state, uint64_t address)
{
    return address % ((const struct glibc *)state)->page_bytes == CHUNK_HEADER;
}

/* Some versions map a thread arena's heaps without reserving swap. */
bool glibc_looks_like_heap(const struct mapping *mapping)
{
    return strcmp(mapping->path, "[heap]") == 0 ||
           (mapping->unreserved && mapping->range.start % HEAP_MAX_SIZE == 0);
}

/* A thread arena's heaps are aligned. Each begins with a heap_info, which points at the arena. The
 * arena lies right after the heap_info of its first heap. */
void glibc_find_heaps(const struct memory *memory, const struct mapping *mapping, range_list *out)
{
    for (uint64_t heap = align_up(mapping->range.start, HEAP_MAX_SIZE); heap < mapping->range.end;
         heap += HEAP_MAX_SIZE) {
        struct {
            uint64_t arena, previous, size, mapped_size;
        } info;
        if (memory_read(memory, heap, sizeof info, &info) &&
            (info.arena % HEAP_MAX_SIZE == 32 || info.arena % HEAP_MAX_SIZE == 48) &&
            (info.previous ? info.previous % HEAP_MAX_SIZE == 0
                           : info.arena - heap < MIN_PAGE_BYTES) &&
            info.size && info.size <= info.mapped_size && info.mapped_size <= HEAP_MAX_SIZE &&
            info.mapped_size % MIN_PAGE_BYTES == 0)
            VECTOR_PUSH(out, (struct range){heap, heap + info.mapped_size});
    }
}

char *glibc_advise_on_free(const struct heap *heap, const struct heap_free_part *largest,
                           const char *trim_advice)
{
    if (heap->totals.trimmable_bytes < largest->resident_bytes / 2)
        trim_advice = "malloc will use this memory again.";
    return concat(trim_advice ? trim_advice
                              : "Have the program call malloc_trim(0) after a burst of work, or "
                                "from time to time.",
                  heap_count_real_arenas(heap) > 2
                      ? " With MALLOC_ARENA_MAX=2, threads reuse each other's free memory."
                      : "",
                  NULL);
}
