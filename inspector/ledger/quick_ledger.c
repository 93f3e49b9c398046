#include "inspector/ledger/quick_ledger.h"

#include "inspector/heap/allocators.h"
#include "inspector/runtime/runtimes.h"

static enum memory_kind guess_kind(const mapping_list *mappings, const runtime_area_list *areas,
                                   const struct mapping *mapping)
{
    const struct mapping *below = mapping == mappings->items ? NULL : mapping - 1;
    if (mapping->type != MAPPING_ANONYMOUS)
        return mapping->type == MAPPING_SHARED_MEMORY ? KIND_SHARED : KIND_FILE;
    if (allocators_may_own(mapping))
        return KIND_MALLOC_USED;
    /* The unused end of a runtime's reservation looks like a stack's guard. */
    bool guarded = below && below->type == MAPPING_ANONYMOUS && !below->readable &&
                   below->range.end == mapping->range.start &&
                   range_size(below->range) <= 64 * KIB && !RANGE_FIND(areas, below->range.end - 1);
    return guarded || starts_with(mapping->path, "[stack") ? KIND_THREAD_STACK : KIND_ANONYMOUS;
}

static void find_runtime_areas(const mapping_list *mappings, const struct snapshot *preview,
                               runtime_area_list *out)
{
    struct runtimes runtimes;
    CLEANUP(doubts_deinit) doubt_list ignored = {0};
    runtimes_open(preview, &ignored, &runtimes);
    struct runtime_instance *managed = runtimes.managed;
    range_list foreign = {0};
    if (managed) {
        managed->runtime->find_areas(managed, out);
        VECTOR_EACH (mapping, mappings)
            if (guess_kind(mappings, out, mapping) == KIND_THREAD_STACK)
                range_list_append(&foreign, mapping->range);
        managed->runtime->guess_areas(managed, &foreign, out);
    }
    VECTOR_DEINIT(&foreign);
    runtimes_close(&runtimes);
}

struct quick_ledger quick_ledger_take(const mapping_list *mappings, const struct snapshot *preview)
{
    struct quick_ledger quick_ledger = {0};
    runtime_area_list areas = {0};
    if (preview)
        find_runtime_areas(mappings, preview, &areas);
    VECTOR_EACH (mapping, mappings) {
        uint64_t rest = mapping->resident_bytes;
        for (size_t i = RANGE_SEARCH(&areas, mapping->range.start);
             rest && i < areas.count && areas.items[i].range.start < mapping->range.end; i++) {
            struct range part = range_intersect(areas.items[i].range, mapping->range);
            uint64_t bytes = range_size(part) == range_size(mapping->range)
                                 ? rest
                                 : MIN(rest, live_resident_bytes(preview->live, mapping, part));
            quick_ledger.ledger[areas.items[i].kind] += bytes;
            rest -= bytes;
        }
        quick_ledger.ledger[guess_kind(mappings, &areas, mapping)] += rest;
        quick_ledger.resident_bytes += mapping->resident_bytes;
        quick_ledger.swapped_bytes += mapping->swapped_bytes;
    }
    VECTOR_DEINIT(&areas);
    return quick_ledger;
}
