/*
 * Gives the heap musl's blocks. A block may begin anywhere in its slot and has the size that was
 * asked for, so groups that touch make one run of 16-byte units, with a list of sizes.
 */
#include "base/parallel.h"
#include "inspector/heap/musl/musl.h"

const char musl_in_groups[] = "partly used groups";

/* Each core reads a part of the groups. */
struct builder {
    const struct musl *musl;
    size_t first_group, end_group;
    struct musl_index index;
    struct heap found; /* only its lists and its totals are used */
    number_list damaged_slots;
    struct cursor cursor;
    uint32_t arena;
    struct heap_totals totals; /* of the outermost group that is being read */
    bool is_resident;          /* all of that group */
    struct heap_run *run;      /* NULL while that group has large blocks */
    size_t first_word;         /* of the run's starts */
};

static ALWAYS_INLINE void add_block(struct builder *builder, uint64_t start, uint64_t size)
{
    builder->totals.blocks++;
    builder->totals.bytes += size;
    if (!builder->run) {
        VECTOR_PUSH(&builder->found.singles,
                    (struct heap_single){{start, start + size}, builder->arena});
        return;
    }
    uint64_t unit = (start - builder->run->range.start) / MUSL_UNIT;
    builder->index.starts.items[builder->first_word + unit / 64] |= UINT64_C(1) << unit % 64;
    VECTOR_PUSH(&builder->index.sizes, (uint16_t)size);
    builder->run->block_count++;
}

static void add_free(struct builder *builder, struct range slot)
{
    builder->totals.free_blocks++;
    builder->totals.free_bytes += range_size(slot);
    builder->totals.free_resident_bytes +=
        builder->is_resident ? range_size(slot) : cursor_resident_bytes(&builder->cursor, slot);
}

/* A slot that cannot be read counts as one block, so that what it points at is not called lost. */
static void add_damaged(struct builder *builder, const struct musl_group *group, struct range slot)
{
    if (!musl_is_in_hand(builder->musl, group->record))
        VECTOR_PUSH(&builder->damaged_slots, slot.start);
    add_block(builder, slot.start, range_size(slot));
}

/* A group is smaller than the slot that it is in, so there are fewer levels than size classes. */
static void add_slots(struct builder *builder, const struct musl_group *outermost)
{
    struct level {
        struct musl_group group;
        unsigned next;
    } levels[64];
    struct level *level = levels;
    *level = (struct level){*outermost, 0};
    for (struct musl_slot slot; level > levels || level->next < level->group.slot_count;) {
        if (level->next == level->group.slot_count) {
            level--;
            continue;
        }
        musl_read_slot(builder->musl, &builder->cursor, &level->group, level->next++, &slot);
        if (slot.kind == MUSL_BLOCK)
            add_block(builder, slot.block.start, range_size(slot.block));
        else if (slot.kind == MUSL_GROUP)
            *++level = (struct level){slot.group, 0};
        else if (slot.kind == MUSL_FREE)
            add_free(builder,
                     (struct range){slot.block.start, slot.block.start + level->group.stride});
        else
            add_damaged(builder, &level->group, slot.block);
    }
}

static void extend_run(struct builder *builder, struct range range)
{
    struct heap *heap = &builder->found;
    if (!builder->run || builder->run->range.end != range.start) {
        VECTOR_PUSH(&heap->runs,
                    (struct heap_run){range, .slot_bytes = MUSL_UNIT, .arena = builder->arena,
                                      .has_long_blocks = true});
        builder->run = &heap->runs.items[heap->runs.count - 1];
        builder->first_word = builder->index.starts.count;
    }
    builder->run->range.end = range.end;
    while (builder->index.starts.count <
           builder->first_word + bitmap_words(range_size(builder->run->range) / MUSL_UNIT))
        VECTOR_PUSH(&builder->index.starts, 0);
}

static void add_area(struct heap *heap, struct heap_area area)
{
    struct heap_area *last = VECTOR_LAST(&heap->areas);
    if (area.kind == HEAP_AREA_ARENA && last && last->label == area.label &&
        last->range.end == area.range.start) {
        last->range.end = area.range.end;
        last->free_resident_bytes += area.free_resident_bytes;
    } else {
        VECTOR_PUSH(&heap->areas, area);
    }
}

static void add_group(struct builder *builder, const struct musl_group *group)
{
    const struct slabs *slabs = &builder->musl->slabs;
    struct heap *heap = &builder->found;
    if (group->is_large || group->stride > UINT16_MAX)
        builder->run = NULL;
    else
        extend_run(builder, group->range);
    if (!range_contains(builder->cursor.extent.range, group->range.start))
        cursor_seek(&builder->cursor, group->range);
    /* musl counts in pages of its own size, and never uses the rest of a larger page. */
    struct range whole =
        group->is_mapped ? snapshot_pages_of(slabs->snapshot, group->range) : group->range;
    builder->totals =
        (struct heap_totals){.system_bytes = range_size(whole),
                             .resident_bytes = cursor_resident_bytes(&builder->cursor, whole)};
    builder->is_resident = builder->totals.resident_bytes == range_size(whole);
    if (whole.end > group->range.end)
        add_free(builder, (struct range){group->range.end, whole.end});
    /* Groups mostly follow each other, and the processor does not prefetch into the next page. */
    for (uint64_t at = 0; at < MIN(range_size(group->range), 2 * MUSL_PAGE); at += 64)
        __builtin_prefetch(
            (const void *)((uintptr_t)builder->cursor.extent.bytes +
                           (group->range.start - builder->cursor.extent.range.start) + MUSL_PAGE +
                           at));
    add_slots(builder, group);
    heap_totals_add(&heap->totals, &builder->totals);
    add_area(heap, (struct heap_area){whole, HEAP_AREA_ARENA, slabs->allocator->name,
                                      builder->totals.free_resident_bytes});
    if (group->is_donated)
        VECTOR_PUSH(&heap->metadata, group->range);
}

static void add_record_pages(const struct musl *musl)
{
    struct heap *heap = musl->slabs.heap;
    uint32_t number = heap_add_arena(heap, xstrdup("musl's records"), false);
    struct heap_arena *arena = &heap->arenas.items[number];
    range_list whole = {0};
    VECTOR_EACH (pages, &musl->record_pages)
        VECTOR_PUSH(&whole, snapshot_pages_of(heap->snapshot, *pages));
    range_list_normalize(&whole);
    VECTOR_EACH (pages, &whole) {
        arena->totals.system_bytes += range_size(*pages);
        arena->totals.resident_bytes += snapshot_resident_bytes(heap->snapshot, *pages);
        add_area(heap, (struct heap_area){*pages, HEAP_AREA_ARENA, arena->name, 0});
    }
    VECTOR_DEINIT(&whole);
}

static void read_part(void *context, size_t index)
{
    struct builder builder = ((struct builder *)context)[index];
    for (size_t i = builder.first_group; i < builder.end_group; i++)
        add_group(&builder, &builder.musl->groups.items[i]);
    /* Only now do the two lists stay where they are. */
    size_t word = 0, block = 0;
    VECTOR_EACH (run, &builder.found.runs) {
        run->starts = builder.index.starts.items + word;
        run->sizes = builder.index.sizes.items ? builder.index.sizes.items + block : NULL;
        word += bitmap_words(range_size(run->range) / MUSL_UNIT);
        block += run->block_count;
    }
    ((struct builder *)context)[index] = builder;
}

static void join_part(struct musl *musl, struct builder *builder)
{
    struct heap *heap = musl->slabs.heap, *found = &builder->found;
    VECTOR_PUSH(&musl->indexes, builder->index);
    VECTOR_EACH (run, &found->runs)
        VECTOR_PUSH(&heap->runs, *run);
    VECTOR_EACH (single, &found->singles)
        VECTOR_PUSH(&heap->singles, *single);
    VECTOR_EACH (area, &found->areas)
        add_area(heap, *area);
    VECTOR_EACH (range, &found->metadata)
        VECTOR_PUSH(&heap->metadata, *range);
    VECTOR_EACH (slot, &builder->damaged_slots)
        slabs_report_damage(
            &musl->slabs,
            "the header or the size of musl's block at 0x%" PRIx64 " has been overwritten", *slot);
    heap_totals_add(&heap->arenas.items[builder->arena].totals, &found->totals);
    heap_add_free_part(heap, musl->slabs.allocator, musl_in_groups, found->totals.free_bytes,
                       found->totals.free_resident_bytes);
    VECTOR_DEINIT(&found->runs);
    VECTOR_DEINIT(&found->singles);
    VECTOR_DEINIT(&found->areas);
    VECTOR_DEINIT(&found->metadata);
    VECTOR_DEINIT(&builder->damaged_slots);
}

struct error *musl_add_blocks(struct musl *musl)
{
    struct heap *heap = musl->slabs.heap;
    uint64_t bytes = 0;
    VECTOR_EACH (group, &musl->groups)
        bytes += group->is_large ? 0 : range_size(group->range);
    TRY(workspace_check(heap->snapshot->workspace, bytes / MUSL_UNIT / 8));
    uint32_t arena = heap_add_arena(heap, xstrdup("musl"), true);
    size_t count = parallel_width(), groups = musl->groups.count;
    AUTO_FREE struct builder *builders = xcalloc(count, sizeof *builders);
    for (size_t i = 0; i < count; i++)
        builders[i] = (struct builder){musl, groups * i / count, groups * (i + 1) / count,
                                       .cursor.snapshot = heap->snapshot, .arena = arena};
    parallel_for(count, read_part, builders);
    for (size_t i = 0; i < count; i++)
        join_part(musl, &builders[i]);
    add_record_pages(musl);
    return NULL;
}
