#include "inspector/ledger/quick_ledger.h"

#include "inspector/heap/allocators.h"
#include "inspector/runtime/runtimes.h"
#include "inspector/target/live/preview.h"
#include "inspector/target/stacks.h"
#include "inspector/target/system/proc.h"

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

/* The kernel merges heaps with their neighbours. From glibc 2.42 it merges stacks too, because
 * their guards are no longer mappings. So both are found by the records in them. */
static void find_heaps_and_stacks(const mapping_list *mappings, const struct snapshot *preview,
                                  range_list *heaps, range_list *stacks)
{
    VECTOR_EACH (mapping, mappings) {
        if (mapping->type != MAPPING_ANONYMOUS || !mapping->writable || !mapping->resident_bytes)
            continue;
        allocators_find_heaps(&preview->memory, mapping, heaps);
        for (struct range stack = {mapping->range.end, 0}; stack.start > mapping->range.start;) {
            stack = stacks_ending_at(&preview->memory, mappings, stack.start);
            live_forget(preview->live, NULL);
            if (range_size(stack))
                VECTOR_PUSH(stacks, stack);
        }
    }
    range_list_normalize(heaps);
    range_list_normalize(stacks);
}

/* Appends areas for the parts of RANGES that no area has yet. */
static void add_areas(const range_list *ranges, enum memory_kind kind, runtime_area_list *areas)
{
    range_list taken = {0}, rest = {0};
    VECTOR_EACH (area, areas)
        range_list_append(&taken, area->range);
    VECTOR_EACH (range, ranges)
        range_subtract(*range, &taken, &rest);
    VECTOR_EACH (range, &rest)
        VECTOR_PUSH(areas, (struct runtime_area){.range = *range, .kind = kind});
    VECTOR_SORT(areas, range_compare);
    VECTOR_DEINIT(&taken);
    VECTOR_DEINIT(&rest);
}

static void find_areas(const mapping_list *mappings, const struct snapshot *preview,
                       runtime_area_list *out)
{
    struct runtimes runtimes;
    CLEANUP(doubts_deinit) doubt_list ignored = {0};
    runtimes_open(preview, &ignored, &runtimes);
    struct runtime_instance *managed = runtimes.managed;
    range_list heaps = {0}, stacks = {0}, foreign = {0};
    find_heaps_and_stacks(mappings, preview, &heaps, &stacks);
    if (managed) {
        managed->runtime->find_areas(managed, out);
        VECTOR_EACH (mapping, mappings)
            if (guess_kind(mappings, out, mapping) == KIND_THREAD_STACK)
                VECTOR_PUSH(&foreign, mapping->range);
        VECTOR_EACH (range, &stacks)
            VECTOR_PUSH(&foreign, *range);
        VECTOR_EACH (range, &heaps)
            VECTOR_PUSH(&foreign, *range);
        range_list_normalize(&foreign);
        if (managed->runtime->guess_areas)
            managed->runtime->guess_areas(managed, &foreign, out);
    }
    add_areas(&heaps, KIND_MALLOC_USED, out);
    add_areas(&stacks, KIND_THREAD_STACK, out);
    VECTOR_DEINIT(&heaps);
    VECTOR_DEINIT(&stacks);
    VECTOR_DEINIT(&foreign);
    runtimes_close(&runtimes);
}

/* If PREVIEW is NULL, the kinds are guessed from the mappings alone. */
static struct quick_ledger take(const mapping_list *mappings, const struct snapshot *preview)
{
    struct quick_ledger quick_ledger = {0};
    runtime_area_list areas = {0};
    if (preview)
        find_areas(mappings, preview, &areas);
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

struct error *quick_ledger_read(const struct process *process, pid_t tid,
                                const struct capture_options *options, const mapping_list *mappings,
                                struct quick_ledger *out)
{
    struct snapshot *preview = NULL;
    if (runtimes_may_be_in(mappings) && !proc_lacks_file(tid, "pagemap"))
        TRY(preview_open(process, options, NULL, &preview));
    else
        preview = preview_open_anonymous(tid, mappings);
    *out = take(mappings, preview);
    snapshot_destroy(preview);
    return NULL;
}
