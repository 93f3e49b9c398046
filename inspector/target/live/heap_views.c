#include "inspector/target/live/heap_views.h"

/* Appends the parts of COPY that are not among the offsets SEEN. */
static void split(struct snapshot *snapshot, struct copy copy, const range_list *seen,
                  copy_list *out)
{
    uint64_t view = mapping_view_of(copy.range.start), end = copy.range.end;
    struct range offsets = {copy.range.start - view, end - view};
    for (size_t i = RANGE_SEARCH(seen, offsets.start);
         i < seen->count && seen->items[i].start < offsets.end; i++) {
        struct range both = range_intersect(seen->items[i], offsets);
        copy.range.end = view + both.start;
        if (range_size(copy.range))
            VECTOR_PUSH(out, copy);
        VECTOR_PUSH(&snapshot->extents,
                    (struct extent){{view + both.start, view + both.end}, NULL, copy.resident});
        copy.range.start = view + both.end;
    }
    copy.range.end = end;
    if (range_size(copy.range))
        VECTOR_PUSH(out, copy);
}

void heap_views_drop_repeats(struct snapshot *snapshot, copy_list *copies)
{
    range_list seen = {0}, fresh = {0}; /* offsets in the higher views, and in the current one */
    copy_list kept = {0};
    uint64_t view = 0;
    /* Addresses are shown in the highest view, so that one is kept whole. */
    for (size_t i = copies->count; i-- > 0;) {
        const struct copy *copy = &copies->items[i];
        if (!mapping_is_java_heap(RANGE_FIND(&snapshot->mappings, copy->range.start))) {
            VECTOR_PUSH(&kept, *copy);
            continue;
        }
        if (view != mapping_view_of(copy->range.start)) {
            view = mapping_view_of(copy->range.start);
            VECTOR_EACH (range, &fresh)
                VECTOR_PUSH(&seen, *range);
            range_list_normalize(&seen);
            fresh.count = 0;
        }
        split(snapshot, *copy, &seen, &kept);
        VECTOR_PUSH(&fresh, (struct range){copy->range.start - view, copy->range.end - view});
    }
    VECTOR_DEINIT(&seen);
    VECTOR_DEINIT(&fresh);
    VECTOR_DEINIT(copies);
    VECTOR_SORT(&kept, range_compare);
    *copies = kept;
}

uint64_t heap_views_repeated_bytes(const mapping_list *mappings)
{
    uint64_t first_view = 0, mapped = 0, resident = 0;
    VECTOR_EACH (mapping, mappings) {
        if (!mapping_is_java_heap(mapping) || !mapping->shared || !mapping->writable)
            continue;
        first_view = first_view ? first_view : mapping_view_of(mapping->range.start);
        mapped +=
            mapping_view_of(mapping->range.start) == first_view ? range_size(mapping->range) : 0;
        resident += mapping->resident_bytes;
    }
    return resident - MIN(resident, mapped);
}
