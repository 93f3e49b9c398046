/* Builds the heap's model, and looks blocks up in it. */
#include "inspector/heap/heap.h"

#include "inspector/heap/glibc.h"

struct error *heap_create(struct snapshot *snapshot, const thread_area_list *threads,
                          const range_list *foreign, struct heap **out)
{
    struct heap *heap = xcalloc(1, sizeof *heap);
    struct allocator *allocator = &heap->allocator;
    heap->snapshot = snapshot;
    VECTOR_EACH (range, foreign)
        VECTOR_PUSH(&heap->foreign, *range);
    allocator_detect(snapshot, allocator);
    bool may_be_glibc =
        (allocator->libc || snapshot->missing_bytes) &&
        (strcmp(allocator->name, "glibc") == 0 || strcmp(allocator->name, "unknown") == 0);
    struct error *error = NULL;
    if (snapshot->scope != SCOPE_ALL)
        heap->unreadable = xstrdup(snapshot->scope_reason);
    else if (may_be_glibc)
        error = glibc_read(heap, &snapshot->workspace, threads);
    else
        heap->unreadable = heap_explain_foreign(allocator);
    if (error)
        heap_destroy(heap);
    *out = error ? NULL : heap;
    return error;
}

char *heap_explain_foreign(const struct allocator *allocator)
{
    const char *place = allocator->module ? allocator->module->name : "the program";
    if (strcmp(allocator->name, "unknown") == 0)
        return format_text(
            "malloc comes from %s and is none that whymem knows, so its blocks cannot "
            "be counted. `why`, `maps` and `threads` still work",
            place);
    return format_text("the allocator is %s (in %s). whymem walks only glibc's heap, so its blocks "
                       "cannot be counted. `why`, `maps` and `threads` still work",
                       allocator->name, place);
}

void heap_destroy(struct heap *heap)
{
    if (!heap)
        return;
    free(heap->unreadable);
    string_list_deinit(&heap->warnings);
    VECTOR_DEINIT(&heap->arenas);
    VECTOR_DEINIT(&heap->spans);
    VECTOR_DEINIT(&heap->mapped);
    VECTOR_DEINIT(&heap->unwalked);
    VECTOR_DEINIT(&heap->foreign);
    free(heap);
}

bool heap_may_be_in_use_by(const struct heap *heap, const struct thread *thread)
{
    const uint64_t *registers = thread->registers.values;
    if (!thread->in_syscall)
        return heap->allocator.module &&
               range_contains(heap->allocator.module->range, registers[REGISTER_PC]);
    /* An arena begins with its lock, which is then the first argument of a futex call. */
    VECTOR_EACH (arena, &heap->arenas)
        if (arena->address == registers[REGISTER_FIRST_ARGUMENT])
            return true;
    return false;
}

uint64_t heap_next_in_fastbin(const struct heap *heap, struct range block)
{
    enum { LARGEST_FAST_BLOCK = 168 };
    struct cursor cursor = {.snapshot = heap->snapshot};
    struct block next;
    uint64_t stored = memory_word(&heap->snapshot->memory, block.start);
    const uint64_t links[] = {stored ^ block.start >> 12, stored};
    for (size_t i = 0; i < ARRAY_SIZE(links) && range_size(block) <= LARGEST_FAST_BLOCK; i++)
        if (heap_find(heap, &cursor, links[i] + HEAP_GRANULE, &next) &&
            next.range.start == links[i] + HEAP_GRANULE &&
            range_size(next.range) == range_size(block))
            return links[i];
    return 0;
}

void heap_totals_add(struct heap_totals *sum, const struct heap_totals *more)
{
    sum->blocks += more->blocks;
    sum->bytes += more->bytes;
    sum->free_blocks += more->free_blocks;
    sum->free_bytes += more->free_bytes;
    sum->free_resident_bytes += more->free_resident_bytes;
    sum->cached_blocks += more->cached_blocks;
    sum->cached_bytes += more->cached_bytes;
    sum->trimmable_bytes += more->trimmable_bytes;
    sum->system_bytes += more->system_bytes;
    sum->resident_bytes += more->resident_bytes;
}

uint64_t heap_span_select(const struct heap_span *span, uint64_t word, uint32_t rank)
{
    /* Gallop back, as the block is seldom far, to the last word with no more than RANK before it.
     */
    uint64_t low = word, high = word + 1;
    for (uint64_t step = 1; span->ranks[low] > rank; step *= 2) {
        high = low;
        low -= MIN(low, step);
    }
    while (high - low > 1) {
        uint64_t middle = (low + high) / 2;
        *(span->ranks[middle] > rank ? &high : &low) = middle;
    }
    uint64_t bits = span->starts[low];
    for (uint32_t skipped = span->ranks[low]; skipped < rank; skipped++)
        bits &= bits - 1;
    return span->range.start + (low * 64 + (uint64_t)__builtin_ctzll(bits)) * HEAP_GRANULE;
}

static struct block mapped_block(const struct heap *heap, size_t index)
{
    return (struct block){heap->mapped.items[index].block, heap->span_block_count + (uint32_t)index,
                          HEAP_MAPPED};
}

static struct block span_block(const struct heap_span *span, struct cursor *cursor, uint64_t start,
                               uint32_t number)
{
    return (struct block){{start, heap_block_end(cursor, start)}, number, (int)span->arena};
}

bool heap_find(const struct heap *heap, struct cursor *cursor, uint64_t address, struct block *out)
{
    const struct heap_span *span = RANGE_FIND(&heap->spans, address);
    const struct heap_mapped *mapped = span ? NULL : RANGE_FIND(&heap->mapped, address);
    uint32_t number;
    uint64_t start;
    if (span && heap_span_candidate(span, address, &number, &start))
        *out = span_block(span, cursor, start, number);
    else if (mapped)
        *out = mapped_block(heap, (size_t)(mapped - heap->mapped.items));
    else
        return false;
    return range_contains(out->range, address);
}

bool heap_find_free(const struct heap *heap, uint64_t address, struct range *out)
{
    const struct heap_span *span = RANGE_FIND(&heap->spans, address);
    struct cursor cursor = {.snapshot = heap->snapshot};
    struct block block;
    if (!span || RANGE_FIND(&heap->unwalked, address) || heap_find(heap, &cursor, address, &block))
        return false;
    if (span->top && address >= span->top) {
        *out = (struct range){span->top, span->range.end};
        return true;
    }
    /* Every chunk between the used block before the address and the one after it is free. */
    uint32_t number;
    uint64_t start;
    out->end = heap_span_candidate(span, address, &number, &start)
                   ? heap_block_end(&cursor, start) - 8
                   : span->range.start;
    do {
        out->start = out->end;
        out->end = heap_block_end(&cursor, out->start + HEAP_GRANULE) - 8;
    } while (out->end > out->start && out->end <= address);
    return range_contains(*out, address) &&
           !heap_find(heap, &cursor, out->start + HEAP_GRANULE, &block);
}

struct block heap_advance(struct heap_iterator *iterator, uint32_t number)
{
    const struct heap *heap = iterator->heap;
    if (number >= heap->span_block_count)
        return mapped_block(heap, number - heap->span_block_count);
    const struct heap_span *span = &heap->spans.items[iterator->span];
    for (; number - span->first_block >= span->totals.blocks; span++) {
        iterator->span++;
        iterator->word = 0;
    }
    uint32_t rank = number - span->first_block;
    uint64_t words = bitmap_words(range_size(span->range) / HEAP_GRANULE);
    while (iterator->word + 1 < words && span->ranks[iterator->word + 1] <= rank)
        iterator->word++;
    return span_block(span, &iterator->cursor, heap_span_select(span, iterator->word, rank),
                      number);
}
