#include "inspector/runtime/cpython/heap/follow.h"

#include "inspector/runtime/cpython/heap/blocks.h"

void follow_part(struct python_heap *heap, uint64_t address)
{
    struct tracing *tracing = &heap->tracing;
    struct block_place block;
    if (!address || !blocks_find(heap, address, &block))
        return;
    if (heap->is_counting && block.is_in_pool) {
        bitmap_set(heap->settled_slots, block.number);
    } else if (heap->is_counting) {
        tracing_avoid_block(tracing, address);
    } else if (!block.is_in_pool || tracing->observer || tracing_mark(tracing, block.range.start)) {
        heap->counted_bytes += range_size(block.range);
        if (block.is_in_pool)
            bitmap_set(heap->settled_slots, block.number);
        tracing_count(tracing, NULL, block.range, block.is_in_pool ? PLACE_HEAP : PLACE_MALLOC);
    }
}

/* While references are counted, those in a block that an object points to count as its own. So they
 * do not make their objects look held if that object is lost or garbage. */
static void attach(struct python_heap *heap, uint64_t address)
{
    struct block_place block;
    if (!blocks_find(heap, address, &block) || address != block.range.start + block.padding)
        return;
    uint64_t *attached = block.is_in_pool ? heap->settled_slots : heap->attached_blocks;
    if (bitmap_test(attached, block.number) ||
        (!block.is_in_pool && tracing_knows_block(&heap->tracing, block.number)))
        return;
    bitmap_set(attached, block.number);
    struct cursor cursor = heap->block_cursor;
    heap->is_guessing = true;
    for (uint64_t at, word; cursor_next_word(&cursor, &block.range, &at, &word);)
        tracing_follow(&heap->tracing, heap->labels.part, at, word);
    heap->is_guessing = false;
}

static void count_native(struct python_heap *heap, uint64_t value)
{
    struct block_place block;
    if (heap->has_counts && blocks_find(heap, value, &block) && !block.is_in_pool &&
        value - block.range.start <= block.padding)
        heap->counted_bytes += range_size(block.range);
}

void follow_data(struct python_heap *heap, uint32_t label, uint64_t address, uint64_t value)
{
    count_native(heap, value);
    tracing_avoid_block(&heap->tracing, value);
    tracing_own(&heap->tracing, label, address, value, NATIVE_DATA);
}

void follow_native(struct python_heap *heap, uint32_t label, uint64_t address, uint64_t value,
                   bool may_lead_back)
{
    if (!range_contains(heap->tracing.base.sink.bounds, value))
        return;
    if (heap->is_counting && may_lead_back)
        attach(heap, value);
    count_native(heap, value);
    tracing_hold(&heap->tracing, label, address, value, may_lead_back);
}

void follow_guess(struct python_heap *heap, uint32_t label, uint64_t address)
{
    struct tracing *tracing = &heap->tracing;
    uint64_t word = python_word(heap->python, address);
    bool is_raw;
    uint64_t object = word ? blocks_guess(heap, word, &is_raw) : 0;
    if (!object) {
        follow_native(heap, label, address, word, true);
    } else if (is_raw && heap->is_counting) {
        attach(heap, word);
    } else if (is_raw && !heap->has_counts && !tracing->observer) {
        if (tracing_mark(tracing, object))
            VECTOR_PUSH(&heap->postponed, (struct postponed){object, tracing->position, label});
    } else {
        heap->is_guessing = true;
        tracing_follow(tracing, label, address, object);
        heap->is_guessing = false;
    }
}

void follow_guesses(struct python_heap *heap, uint32_t label, struct range range)
{
    if (range.start < range.end && tracing_may_read(&heap->tracing, range_size(range) / 8))
        for (uint64_t at = align_up(range.start, 8); at + 8 <= range.end; at += 8)
            follow_guess(heap, label, at);
}

static uint32_t count_of(const struct map *counts, uint32_t position)
{
    uint32_t count = map_get(counts, position);
    return count == MAP_ABSENT ? 0 : count;
}

static void count_at(struct map *counts, uint32_t position)
{
    map_put(counts, position, count_of(counts, position) + 1);
}

void follow_note_int(struct python_heap *heap, uint64_t object)
{
    struct tracing *tracing = &heap->tracing;
    uint64_t value = values_number(heap->python, object);
    struct block_place block;
    if (tracing->observer || !range_contains(tracing->base.sink.bounds, value) ||
        !blocks_find(heap, value, &block) || block.is_in_pool)
        return;
    if (value == block.range.start)
        VECTOR_PUSH(&heap->addresses,
                    (struct postponed){value, tracing->position, heap->labels.part});
    else
        count_at(&heap->missed_addresses, tracing->position);
}

void follow_noted_ints(struct python_heap *heap)
{
    enum { MISSES_FOR_A_HIT = 4 };
    struct tracing *tracing = &heap->tracing;
    CLEANUP(map_deinit) struct map hits = {0};
    struct block_place block;
    VECTOR_EACH (each, &heap->addresses)
        count_at(&hits, each->position);
    VECTOR_EACH (each, &heap->addresses) {
        tracing->position = each->position;
        if (count_of(&heap->missed_addresses, each->position) / MISSES_FOR_A_HIT <=
                count_of(&hits, each->position) &&
            blocks_find(heap, each->address, &block) && !tracing_knows_block(tracing, block.number))
            tracing_hold(tracing, each->label, 0, each->address, true);
    }
    VECTOR_DEINIT(&heap->addresses);
    tracing_search_native(tracing);
}

/* Before the counts are known, only an exact reference leads here, to an object of an unknown type.
 * A dead object may be on a free list, with stale pointers to malloc's blocks, or may still be
 * freeing those. So its pointers count only as inner ones, which yield to any other. */
void follow_raw_block(struct python_heap *heap, struct range range)
{
    enum { WELL_INSIDE = 256 };
    bool is_dead = blocks_has_dead_object(
        heap, &(struct block_place){range, .padding = heap->pool_padding, .is_in_pool = true});
    for (uint64_t at = range.start; at < range.end; at += 8) {
        uint64_t word = python_word(heap->python, at);
        bool is_raw = false;
        uint64_t object = heap->has_counts ? blocks_guess_held(&heap->tracing, word) : 0;
        /* A block that has passed for a part of an unreached object may be another's too. */
        uint64_t block = object ? 0 : blocks_guess(heap, word, &is_raw);
        if (object || is_raw || (block && !heap->has_counts))
            tracing_follow(&heap->tracing, heap->labels.part, at, object ? object : block);
        else if (!block)
            follow_native(heap, heap->labels.part, at, word + (is_dead ? WELL_INSIDE : 0),
                          !is_dead);
    }
}
