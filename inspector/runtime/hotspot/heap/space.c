#include "inspector/runtime/hotspot/heap/space.h"

#include "inspector/runtime/hotspot/collectors/used.h"

/* The class data archive has a few MiB of objects, which are mapped from its file. */
#define MAX_ARCHIVED_BYTES (256 * MIB)

static void add_part(struct space *space, struct range range, const uint8_t *bytes,
                     bool is_resident)
{
    VECTOR_PUSH(&space->parts, (struct space_part){range, bytes, space->word_count, is_resident});
    space->word_count += range_size(range) / 8;
    space->bounds = (struct range){space->parts.items[0].range.start, range.end};
}

static void add_mapping(struct space *space, const struct snapshot *snapshot,
                        const struct mapping *mapping, struct range range, uint64_t *archived_left)
{
    if (mapping->type == MAPPING_FILE && !mapping->shared && range_size(range) <= *archived_left) {
        uint8_t *bytes = xcalloc(1, range_size(range));
        for (uint64_t at = 0; at < range_size(range); at += MIN_PAGE_BYTES)
            memory_read(&snapshot->memory, range.start + at, MIN_PAGE_BYTES, bytes + at);
        *archived_left -= range_size(range);
        VECTOR_PUSH(&space->copies, bytes);
        add_part(space, range, bytes, false);
        return;
    }
    struct cursor cursor = {.snapshot = snapshot};
    for (struct range part; cursor_next(&cursor, &range, &part);)
        if (part.start % 8 == 0 && part.end % 8 == 0)
            add_part(space, part, cursor_at(&cursor, part.start), cursor.extent.resident);
}

/* Joins the copied pages of all of ZGC's views, at their addresses in the first. */
static void add_views(struct space *space, const struct zgc *zgc)
{
    VECTOR(struct space_part) parts = {0};
    for (unsigned view = 0; view < zgc->view_count; view++) {
        struct cursor cursor = {.snapshot = zgc->snapshot};
        struct range rest = {zgc->views[view], zgc->views[view] + zgc->offset_mask + 1};
        for (struct range part; cursor_next(&cursor, &rest, &part);) {
            const struct mapping *mapping = RANGE_FIND(&zgc->snapshot->mappings, part.start);
            uint64_t start = zgc_in_view(zgc, 0, part.start);
            if (mapping_is_java_heap(mapping) && part.start % 8 == 0 && part.end % 8 == 0)
                VECTOR_PUSH(&parts, (struct space_part){{start, start + range_size(part)},
                                                        cursor_at(&cursor, part.start),
                                                        .is_resident = cursor.extent.resident});
        }
    }
    VECTOR_SORT(&parts, range_compare);
    VECTOR_EACH (part, &parts) {
        struct range fresh = {MAX(part->range.start, space->bounds.end), part->range.end};
        if (fresh.start < fresh.end)
            add_part(space, fresh, space_at(part, fresh.start), part->is_resident);
    }
    VECTOR_DEINIT(&parts);
}

static void add_areas(struct space *space, const struct snapshot *snapshot,
                      const runtime_area_list *areas)
{
    const mapping_list *mappings = &snapshot->mappings;
    uint64_t archived_left = MAX_ARCHIVED_BYTES;
    VECTOR_EACH (area, areas) {
        struct range pages = {align_up(MAX(area->range.start, space->bounds.end), MIN_PAGE_BYTES),
                              align_down(area->range.end, MIN_PAGE_BYTES)};
        for (size_t i = RANGE_SEARCH(mappings, pages.start);
             area->kind == KIND_JAVA_HEAP && pages.start < pages.end && i < mappings->count &&
             mappings->items[i].range.start < pages.end;
             i++)
            add_mapping(space, snapshot, &mappings->items[i],
                        range_intersect(pages, mappings->items[i].range), &archived_left);
    }
}

void space_init(struct space *space, const struct jvm *jvm, const runtime_area_list *areas)
{
    memset(space, 0, sizeof *space);
    if (jvm->zgc && jvm->zgc->is_readable)
        add_views(space, jvm->zgc);
    else
        add_areas(space, jvm->snapshot, areas);
    /* In a torn copy, the collector's records are older than the heap. */
    if (!doubts_have(&jvm->snapshot->doubts, DOUBT_TORN))
        used_find_filled(jvm, &space->filled);
}

bool space_is_filled(const struct space *space, struct range range)
{
    const struct range *filled = RANGE_FIND(&space->filled, range.start);
    return !space->filled.count || (filled && range.end <= filled->end);
}

uint64_t space_resident_bytes(const struct jvm *jvm, const struct snapshot *residency,
                              struct range range)
{
    uint64_t bytes = snapshot_resident_bytes(residency, range);
    for (unsigned view = 1; jvm->zgc && view < jvm->zgc->view_count; view++) {
        uint64_t start = zgc_in_view(jvm->zgc, view, range.start);
        bytes +=
            snapshot_resident_bytes(residency, (struct range){start, start + range_size(range)});
    }
    return MIN(bytes, range_size(range));
}

void space_deinit(struct space *space)
{
    VECTOR_DEINIT(&space->filled);
    VECTOR_EACH (copy, &space->copies)
        free(*copy);
    VECTOR_DEINIT(&space->copies);
    VECTOR_DEINIT(&space->parts);
}
