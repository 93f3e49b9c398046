#include "inspector/runtime/hotspot/heap/space.h"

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

void space_init(struct space *space, const struct snapshot *snapshot,
                const runtime_area_list *areas)
{
    const mapping_list *mappings = &snapshot->mappings;
    uint64_t archived_left = MAX_ARCHIVED_BYTES;
    memset(space, 0, sizeof *space);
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

void space_deinit(struct space *space)
{
    VECTOR_EACH (copy, &space->copies)
        free(*copy);
    VECTOR_DEINIT(&space->copies);
    VECTOR_DEINIT(&space->parts);
}
