#include "inspector/runtime/hotspot/reservations.h"

#include "base/map.h"

enum { USUAL_RECORD_BYTES = 384, MAX_RECORD_BYTES = 32 << 10, MAX_RECORDS = 1 << 13 };

uint64_t reservations_available_end(const struct snapshot *snapshot, const range_list *taken,
                                    uint64_t start, uint64_t limit)
{
    size_t next = RANGE_SEARCH(taken, start);
    limit = next < taken->count ? MIN(limit, MAX(taken->items[next].start, start)) : limit;
    uint64_t end = start;
    for (const struct mapping *mapping; end < limit &&
                                        (mapping = RANGE_FIND(&snapshot->mappings, end)) &&
                                        mapping->type == MAPPING_ANONYMOUS && !mapping->executable;)
        end = MIN(mapping->range.end, limit);
    return end;
}

struct range reservations_record(const struct reservation_search *search, uint64_t address)
{
    enum { PREVIOUS_USED = 1, TRACKING_HEADER = 16 };
    const struct memory *memory = &search->snapshot->memory;
    const struct mapping *mapping =
        address % 8 ? NULL : RANGE_FIND(&search->snapshot->mappings, address);
    if (!mapping || mapping->type != MAPPING_ANONYMOUS || !mapping->writable || mapping->executable)
        return (struct range){0};
    if (!search->is_strict)
        return (struct range){address, address + USUAL_RECORD_BYTES};
    /* NMT puts its own header before the record. */
    for (uint64_t block = address; address % 16 == 0 && block + TRACKING_HEADER >= address;
         block -= TRACKING_HEADER) {
        uint64_t header = memory_word(memory, block - 8), size = align_down(header, 8);
        uint64_t next = size > TRACKING_HEADER && size <= MAX_RECORD_BYTES && size % 16 == 0
                            ? memory_word(memory, block + size - 8)
                            : 0;
        if (next & PREVIOUS_USED && next >= 32 && next < GIB && !(next & 8))
            return (struct range){address, block + size - 8};
    }
    return (struct range){0};
}

static bool fits(const struct reservation_search *search, uint64_t start, uint64_t end)
{
    return end > start &&
           reservations_available_end(search->snapshot, search->taken, start, end) == end;
}

/* A thread's record has the top of its stack and the stack's size, which would claim the memory
 * above the stack. The guard lies just below the stack, or is its lowest part. */
static bool is_stack(const struct snapshot *snapshot, uint64_t top, uint64_t size)
{
    enum { MAX_GUARD_PAGES = 8 };
    const struct mapping *stack = RANGE_FIND(&snapshot->mappings, top - 1);
    const struct mapping *guard =
        stack && stack->writable ? RANGE_FIND(&snapshot->mappings, stack->range.start - 1) : NULL;
    return guard && !guard->readable &&
           range_size(guard->range) <= MAX_GUARD_PAGES * snapshot->memory.page_bytes &&
           (top - size == guard->range.start || top - size == guard->range.end);
}

/* At a low address, NEXT can look like both a size and an end. */
static void take_pair(struct reservation_search *search, uint64_t start, uint64_t next)
{
    if (start % search->snapshot->memory.page_bytes || !fits(search, start, start + 1) ||
        is_stack(search->snapshot, start, next))
        return;
    VECTOR_PUSH(&search->starts, (struct range){start, start});
    if (next % search->snapshot->memory.page_bytes)
        return;
    if (fits(search, start, next))
        VECTOR_PUSH(&search->bounded, (struct range){start, next});
    if (fits(search, start, start + next))
        VECTOR_PUSH(&search->sized, (struct range){start, start + next});
}

void reservations_search(struct reservation_search *search, struct range record, unsigned depth)
{
    CLEANUP(map_deinit) struct map seen = {0};
    struct cursor cursor = {.snapshot = search->snapshot};
    range_list records = {0};
    VECTOR_PUSH(&records, (struct range){align_up(record.start, 8), record.end});
    for (size_t i = 0, level_end = 1; i < records.count; i++) {
        if (i == level_end) {
            level_end = records.count;
            depth--;
        }
        uint64_t previous = 0, word;
        for (uint64_t at = records.items[i].start;
             at < records.items[i].end && cursor_read_word(&cursor, at, &word);
             at += 8, previous = word) {
            if (previous)
                take_pair(search, previous, word);
            if (!depth || word < MIN_PAGE_BYTES || records.count == MAX_RECORDS ||
                map_get(&seen, word) != MAP_ABSENT)
                continue;
            struct range next = reservations_record(search, word);
            if (range_size(next)) {
                map_put(&seen, word, 0);
                VECTOR_PUSH(&records, next);
            }
        }
    }
    VECTOR_DEINIT(&records);
}

void reservations_deinit(struct reservation_search *search)
{
    VECTOR_DEINIT(&search->sized);
    VECTOR_DEINIT(&search->bounded);
    VECTOR_DEINIT(&search->starts);
}
