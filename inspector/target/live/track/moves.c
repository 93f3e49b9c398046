#include "inspector/target/live/track/moves.h"

#include "base/map.h"
#include "base/parallel.h"
#include "inspector/target/system/pages.h"

enum { SAMPLES_OF_TABLE = 4 };

static uint64_t table_bytes(void)
{
    return native_page_bytes() / sizeof(uint64_t) * native_page_bytes();
}

static uint64_t hash_page(const struct copier *copier, uint64_t address)
{
    uint8_t bytes[MIN_PAGE_BYTES];
    enum page_state state;
    if (!pages_look_up(copier->pagemap_fd, address, &state) || state != PAGE_PRIVATE ||
        pread(copier->memory_fd, bytes, sizeof bytes, (off_t)address) != sizeof bytes)
        return 0;
    uint64_t hash = address % table_bytes();
    for (size_t at = 0; at < sizeof bytes; at += sizeof hash) {
        hash = (hash + load_word(bytes + at)) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash | 1;
}

struct sampling {
    const struct copier *copier;
    struct fingerprint *fingerprints;
};

static void sample(void *context, size_t index)
{
    const struct sampling *sampling = context;
    struct fingerprint *fingerprint = &sampling->fingerprints[index];
    fingerprint->hash = hash_page(sampling->copier, fingerprint->page.start);
}

void moves_take_fingerprints(const struct copier *copier, const range_list *pages,
                             const range_list *fixed, fingerprint_list *out)
{
    const uint64_t step = table_bytes() / SAMPLES_OF_TABLE;
    out->count = 0;
    VECTOR_EACH (range, pages)
        for (uint64_t at = align_up(range->start, step); at < range->end; at += step)
            if (!RANGE_FIND(fixed, at))
                VECTOR_PUSH(out, (struct fingerprint){.page = {at, at + native_page_bytes()}});
    parallel_for(out->count, sample, &(struct sampling){copier, out->items});
    CLEANUP(map_deinit) struct map first_by_hash = {0};
    for (uint32_t i = 0; i < out->count; i++) {
        uint32_t first = map_get(&first_by_hash, out->items[i].hash);
        out->items[i].is_unique = out->items[i].hash && first == MAP_ABSENT;
        if (first == MAP_ABSENT)
            map_put(&first_by_hash, out->items[i].hash, i);
        else
            out->items[first].is_unique = false;
    }
}

void moves_remove(const struct copier *copier, const fingerprint_list *fingerprints,
                  const range_list *fixed, range_list *clean)
{
    range_list stayed = {0}, rest = {0};
    VECTOR_EACH (each, fingerprints) {
        uint64_t table = align_down(each->page.start, table_bytes());
        if (each->is_unique && !RANGE_FIND(&stayed, table) && RANGE_FIND(clean, each->page.start) &&
            hash_page(copier, each->page.start) == each->hash)
            range_list_append(&stayed, (struct range){table, table + table_bytes()});
    }
    range_list_join(&stayed, fixed);
    VECTOR_EACH (range, clean)
        range_list_select(&stayed, *range, &rest);
    VECTOR_DEINIT(&stayed);
    VECTOR_DEINIT(clean);
    *clean = rest;
}
