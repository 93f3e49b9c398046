#include "inspector/heap/heap.h"

#include "base/units.h"

/* The numbers of blocks, and those of the other nodes after them, have 31 bits. */
#define MAX_BLOCKS 2000000000

struct heap *heap_create(const struct snapshot *snapshot, const struct malloc_provider *provider)
{
    struct heap *heap = xmalloc(sizeof *heap);
    *heap = (struct heap){snapshot, .provider = *provider};
    return heap;
}

struct error *heap_add_source(struct heap *heap, const struct allocator *allocator,
                              const struct heap_request *request, void *state)
{
    size_t first = heap->arenas.count;
    struct error *error = allocator->walk(heap, request, &state);
    struct heap_source source = {allocator, state, 0};
    for (size_t i = first; i < heap->arenas.count; i++)
        source.resident_bytes += heap->arenas.items[i].totals.resident_bytes;
    if (state)
        VECTOR_PUSH(&heap->sources, source);
    return error;
}

uint32_t heap_add_arena(struct heap *heap, char *name, bool is_real)
{
    VECTOR_PUSH(&heap->arenas, (struct heap_arena){name, .is_real = is_real});
    return (uint32_t)heap->arenas.count - 1;
}

void heap_add_free_part(struct heap *heap, const struct allocator *allocator, const char *name,
                        uint64_t bytes, uint64_t resident_bytes)
{
    if (!bytes)
        return;
    VECTOR_EACH (part, &heap->free_parts) {
        if (part->name == name && part->allocator == allocator) {
            part->bytes += bytes;
            part->resident_bytes += resident_bytes;
            return;
        }
    }
    VECTOR_PUSH(&heap->free_parts, (struct heap_free_part){allocator, name, bytes, resident_bytes});
}

void heap_explain_damage(doubt_list *doubts, bool is_busy)
{
    doubts_add(doubts, DOUBT_PARTLY_WALKED, "the heap's totals are approximate. %s",
               is_busy ? "A thread may have been changing the heap when it was stopped. If a "
                         "second run shows no damage, there is none"
                       : "A buffer overflow or a write after free causes such damage. "
                         "AddressSanitizer or valgrind can find it");
}

static int compare_free_parts(const void *left, const void *right)
{
    const struct heap_free_part *first = left, *second = right;
    int order = COMPARE(second->resident_bytes, first->resident_bytes);
    return order ? order : strcmp(first->name, second->name);
}

/* The kernel counts such pages by mapping. Only an allocator's free memory is marked so. */
static uint64_t count_reclaimable(const struct heap *heap)
{
    uint64_t bytes = 0;
    VECTOR_EACH (mapping, &heap->snapshot->mappings) {
        bool has_area = false;
        for (size_t i = 0; mapping->lazily_freed_bytes && !has_area && i < heap->areas.count; i++)
            has_area = range_size(range_intersect(heap->areas.items[i].range, mapping->range));
        bytes += has_area ? mapping->lazily_freed_bytes : 0;
    }
    return MIN(bytes, heap->totals.free_resident_bytes);
}

static uint64_t count_words(const struct heap_run *run)
{
    return bitmap_words(range_size(run->range) / run->slot_bytes);
}

struct error *heap_finish(struct heap *heap)
{
    VECTOR_SORT(&heap->runs, range_compare);
    VECTOR_SORT(&heap->singles, range_compare);
    range_list_normalize(&heap->unwalked);
    range_list_normalize(&heap->metadata);
    range_list_normalize(&heap->keys);
    range_list_normalize(&heap->refused);
    VECTOR_EACH (arena, &heap->arenas)
        heap_totals_add(&heap->totals, &arena->totals);
    heap->totals.reclaimable_bytes = count_reclaimable(heap);
    VECTOR_SORT(&heap->free_parts, compare_free_parts);
    uint64_t words = 0, blocks = 0;
    VECTOR_EACH (run, &heap->runs)
        words += count_words(run);
    void *memory = NULL;
    if (heap->runs.count)
        TRY(workspace_allocate(heap->snapshot->workspace, MAX(words, 1) * sizeof(uint32_t),
                               &memory));
    uint32_t *ranks = memory;
    VECTOR_EACH (run, &heap->runs) {
        run->ranks = ranks;
        run->reciprocal = UINT64_MAX / run->slot_bytes + 1;
        run->first_block = (uint32_t)blocks;
        for (uint64_t i = 0, count = count_words(run); i < count; i++) {
            *ranks++ = (uint32_t)blocks - run->first_block;
            blocks += (uint64_t)__builtin_popcountll(run->starts[i]);
        }
        run->block_count = (uint32_t)blocks - run->first_block;
    }
    heap->run_block_count = (uint32_t)blocks;
    blocks += heap->singles.count;
    heap->block_count = (uint32_t)blocks;
    if (blocks > MAX_BLOCKS)
        return error_create(ERROR_FAILED, "the heap has %s, and whymem's limit is %s",
                            units_of(blocks, "block").text, units_count(MAX_BLOCKS).text);
    return NULL;
}

void heap_destroy(struct heap *heap)
{
    if (!heap)
        return;
    VECTOR_EACH (source, &heap->sources)
        if (source->allocator->destroy)
            source->allocator->destroy(source->state);
    VECTOR_EACH (arena, &heap->arenas)
        free(arena->name);
    free(heap->failure);
    VECTOR_DEINIT(&heap->sources);
    VECTOR_DEINIT(&heap->arenas);
    VECTOR_DEINIT(&heap->areas);
    VECTOR_DEINIT(&heap->runs);
    VECTOR_DEINIT(&heap->singles);
    VECTOR_DEINIT(&heap->free_parts);
    VECTOR_DEINIT(&heap->unwalked);
    VECTOR_DEINIT(&heap->metadata);
    VECTOR_DEINIT(&heap->keys);
    VECTOR_DEINIT(&heap->refused);
    free(heap);
}

const struct allocator *heap_main_allocator(const struct heap *heap)
{
    const struct heap_source *largest = NULL;
    VECTOR_EACH (source, &heap->sources)
        largest = !largest || source->resident_bytes > largest->resident_bytes ? source : largest;
    return largest ? largest->allocator : heap->provider.allocator;
}

size_t heap_count_real_arenas(const struct heap *heap)
{
    size_t count = 0;
    VECTOR_EACH (arena, &heap->arenas)
        count += arena->is_real;
    return count;
}

#define RETURN_WHETHER_ANY_SOURCE(heap, function, ...)               \
    VECTOR_EACH (source, &(heap)->sources)                           \
        if (source->allocator->function &&                           \
            source->allocator->function(source->state, __VA_ARGS__)) \
            return true;                                             \
    return false

bool heap_find_free(const struct heap *heap, uint64_t address, struct free_block *out)
{
    RETURN_WHETHER_ANY_SOURCE(heap, find_free, address, out);
}

bool heap_is_stale_link(const struct heap *heap, struct range holder, uint64_t address)
{
    RETURN_WHETHER_ANY_SOURCE(heap, is_stale_link, holder, address);
}

bool heap_was_large_block(const struct heap *heap, uint64_t address)
{
    RETURN_WHETHER_ANY_SOURCE(heap, was_large_block, address);
}

void heap_find_blocks_in_hand(const struct heap *heap, const struct thread *thread, range_list *out)
{
    VECTOR_EACH (source, &heap->sources)
        if (source->allocator->find_blocks_in_hand)
            source->allocator->find_blocks_in_hand(source->state, thread, out);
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

uint64_t heap_run_select(const struct heap_run *run, uint64_t word, uint32_t rank)
{
    /* The block is seldom far back, so the search for its word takes growing steps from there. */
    uint64_t low = word, high = word + 1;
    for (uint64_t step = 1; run->ranks[low] > rank; step *= 2) {
        high = low;
        low -= MIN(low, step);
    }
    while (high - low > 1) {
        uint64_t middle = (low + high) / 2;
        *(run->ranks[middle] > rank ? &high : &low) = middle;
    }
    uint64_t bits = run->starts[low];
    for (uint32_t skipped = run->ranks[low]; skipped < rank; skipped++)
        bits &= bits - 1;
    return run->range.start + (low * 64 + (uint64_t)__builtin_ctzll(bits)) * run->slot_bytes;
}

const struct heap_run *heap_find_by_number(const struct heap *heap, uint32_t number,
                                           uint64_t *start)
{
    const struct heap_run *run = heap->runs.items;
    for (size_t count = heap->runs.count; count > 1; count -= count / 2)
        run += run[count / 2].first_block <= number ? count / 2 : 0;
    /* Blocks are spread about evenly, so a guess that is corrected a few times comes close. */
    uint64_t words = bitmap_words(heap_run_slot(run, run->range.end)), word = 0;
    uint32_t rank = number - run->first_block;
    float words_of_block = (float)words / (float)run->block_count;
    for (int guess = 0; guess < 3; guess++) {
        int64_t next =
            (int64_t)word + (int64_t)((float)((int64_t)rank - run->ranks[word]) * words_of_block);
        word = (uint64_t)MIN(MAX(next, 0), (int64_t)words - 1);
    }
    for (uint64_t step = 1; word + 1 < words && run->ranks[word + 1] <= rank; step *= 2)
        word = MIN(word + step, words - 1);
    *start = heap_run_select(run, word, rank);
    return run;
}

static struct block single_block(const struct heap *heap, size_t index)
{
    const struct heap_single *single = &heap->singles.items[index];
    return (struct block){single->range, heap->run_block_count + (uint32_t)index, single->arena};
}

static struct block run_block(const struct heap_run *run, struct cursor *cursor, uint64_t start,
                              uint32_t number)
{
    return (struct block){
        {start, heap_run_block_end(run, cursor, number, start)}, number, run->arena};
}

bool heap_find(const struct heap *heap, struct cursor *cursor, uint64_t address, struct block *out)
{
    const struct heap_run *run = RANGE_FIND(&heap->runs, address);
    const struct heap_single *single = run ? NULL : RANGE_FIND(&heap->singles, address);
    uint32_t number;
    uint64_t start;
    if (run && heap_run_candidate(run, address, &number, &start))
        *out = run_block(run, cursor, start, number);
    else if (single)
        *out = single_block(heap, (size_t)(single - heap->singles.items));
    else
        return false;
    return range_contains(out->range, address);
}

struct block heap_advance(struct heap_iterator *iterator, uint32_t number)
{
    enum { STRIDE = 16 };
    const struct heap *heap = iterator->heap;
    if (number >= heap->run_block_count)
        return single_block(heap, number - heap->run_block_count);
    const struct heap_run *run = &heap->runs.items[iterator->run];
    for (; number - run->first_block >= run->block_count; run++) {
        iterator->run++;
        iterator->word = 0;
    }
    uint32_t rank = number - run->first_block;
    uint64_t words = bitmap_words(heap_run_slot(run, run->range.end));
    while (iterator->word + STRIDE < words && run->ranks[iterator->word + STRIDE] <= rank)
        iterator->word += STRIDE;
    while (iterator->word + 1 < words && run->ranks[iterator->word + 1] <= rank)
        iterator->word++;
    return run_block(run, &iterator->cursor, heap_run_select(run, iterator->word, rank), number);
}
