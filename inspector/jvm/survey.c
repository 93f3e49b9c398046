#include "inspector/jvm/survey.h"

#include "base/map.h"

/* A record's size is not known. Reading past its end finds its neighbours, which does no harm. */
enum { RECORD_BYTES = 512, MAX_RECORDS = 1 << 13 };

uint64_t survey_room(const struct snapshot *snapshot, const range_list *taken, uint64_t start,
                     uint64_t limit)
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

static void take_pair(const struct snapshot *snapshot, const range_list *taken, uint64_t start,
                      uint64_t next, struct survey *out)
{
    /* A space that is used up keeps only its end, twice. */
    const struct mapping *below = start == next ? RANGE_FIND(&snapshot->mappings, start - 1) : NULL;
    if (below && below->range.end == start && !RANGE_FIND(&snapshot->mappings, start))
        start = below->range.start;
    if (start % PAGE_BYTES || survey_room(snapshot, taken, start, start + 1) == start)
        return;
    VECTOR_PUSH(&out->starts, (struct range){start, start});
    uint64_t end = next > start ? next : start + next;
    if (end > start && end % PAGE_BYTES == 0 && survey_room(snapshot, taken, start, end) == end)
        VECTOR_PUSH(next > start ? &out->bounded : &out->sized, (struct range){start, end});
}

void survey_take(const struct snapshot *snapshot, struct range record, unsigned depth,
                 const range_list *taken, struct survey *out)
{
    CLEANUP(map_deinit) struct map seen = {0};
    struct cursor cursor = {.snapshot = snapshot};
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
                take_pair(snapshot, taken, previous, word, out);
            const struct mapping *mapping = depth && word % 8 == 0 && word % PAGE_BYTES
                                                ? RANGE_FIND(&snapshot->mappings, word)
                                                : NULL;
            if (mapping && mapping->type == MAPPING_ANONYMOUS && mapping->writable &&
                !mapping->executable && records.count < MAX_RECORDS &&
                map_get(&seen, word) == MAP_ABSENT) {
                map_put(&seen, word, 0);
                VECTOR_PUSH(&records, (struct range){word, word + RECORD_BYTES});
            }
        }
    }
    VECTOR_DEINIT(&records);
}

void survey_deinit(struct survey *survey)
{
    VECTOR_DEINIT(&survey->sized);
    VECTOR_DEINIT(&survey->bounded);
    VECTOR_DEINIT(&survey->starts);
}
