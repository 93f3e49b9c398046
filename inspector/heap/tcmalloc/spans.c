/*
 * Reads the spans from the page map. Many of its entries are stale, so a span counts only at its
 * first page. tcmalloc never unmaps a page, so every page with an entry must be in some span.
 */
#include "inspector/heap/tcmalloc/tcmalloc.h"

enum { IN_USE, FREE, RELEASED, STATE_MASK = 3 };

static const struct free_pages free_spans = {"free spans", .is_trimmable = true};
static const struct free_pages released_spans = {"released spans", .is_released = true};

struct reader {
    struct tcmalloc *tcmalloc;
    const struct tcmalloc_copy *copy;
    struct cursor blocks;
    uint64_t covered; /* the end of the spans so far */
    bool is_last_in_hand;
    struct range gap; /* pages after those, which have entries and no span */
    bool is_gap_in_hand;
};

static bool is_in_hand(const struct reader *reader, uint64_t record)
{
    return map_get(&reader->tcmalloc->working_words, record) != MAP_ABSENT;
}

/* A thread that joins free spans has deleted one record before it changes the other. */
static void close_gap(struct reader *reader, bool is_next_in_hand)
{
    struct slabs *slabs = &reader->tcmalloc->slabs;
    if (range_size(reader->gap)) {
        struct slab *slab =
            slabs_add(slabs, (struct slab){reader->gap, SLAB_FREE, .pages = &free_spans});
        if (!reader->is_gap_in_hand && !reader->is_last_in_hand && !is_next_in_hand)
            slabs_give_up(slabs, slab, "has no valid record");
    }
    reader->gap = (struct range){0};
    reader->is_gap_in_hand = false;
}

static void extend_gap(struct reader *reader, uint64_t address, uint64_t record)
{
    const struct mapping *mapping =
        RANGE_FIND(&reader->tcmalloc->slabs.snapshot->mappings, address);
    if (!mapping || !range_contains(mapping->range, reader->gap.start)) {
        close_gap(reader, false);
        reader->gap.start = address;
    }
    reader->gap.end = address + (UINT64_C(1) << reader->copy->page_shift);
    reader->is_gap_in_hand |= is_in_hand(reader, record);
}

static bool is_valid(const struct reader *reader, const struct tcmalloc_span *span)
{
    const struct tcmalloc_copy *copy = reader->copy;
    const mapping_list *mappings = &reader->tcmalloc->slabs.snapshot->mappings;
    if (!span->page_count || span->page_count >> (TCMALLOC_ADDRESS_BITS - copy->page_shift) ||
        span->size_class >= copy->class_count || (span->flags & STATE_MASK) > RELEASED)
        return false;
    uint64_t start = span->first_page << copy->page_shift;
    uint64_t size = span->page_count << copy->page_shift, slot = copy->sizes[span->size_class];
    return (!slot || (size >= slot && size / slot <= UINT16_MAX)) && RANGE_FIND(mappings, start) &&
           RANGE_FIND(mappings, start + size - 1);
}

/* Returns whether the span's list ends properly, and agrees with its count. */
static bool take_free_list(struct reader *reader, struct slab *slab,
                           const struct tcmalloc_span *span)
{
    uint64_t block = span->first_free, left = slab_block_count(slab);
    while (block && slabs_take(&reader->tcmalloc->slabs, slab, block, SLAB_USE_FREE) &&
           cursor_read_word(&reader->blocks, block, &block))
        left--;
    return !block && left == span->taken_count;
}

static void add_span(struct reader *reader, const struct tcmalloc_span *span, bool is_changing)
{
    struct slabs *slabs = &reader->tcmalloc->slabs;
    unsigned shift = reader->copy->page_shift, state = span->flags & STATE_MASK;
    struct range range = {span->first_page << shift, (span->first_page + span->page_count)
                                                         << shift};
    close_gap(reader, is_changing);
    /* A thread that splits a span makes the record of the second part first. */
    struct slab *last = VECTOR_LAST(&slabs->list);
    if (range.start < reader->covered && reader->is_last_in_hand && last &&
        last->kind != SLAB_SLOTS && range_contains(last->range, range.start))
        reader->covered = last->range.end = last->blocks.end = range.start;
    reader->covered = MAX(reader->covered, range.end);
    reader->is_last_in_hand = is_changing;

    struct slab slab = {range, SLAB_LARGE, .blocks = range};
    if (state != IN_USE) {
        slab.kind = SLAB_FREE;
        slab.pages = state == FREE ? &free_spans : &released_spans;
    } else if (span->size_class) {
        slab.kind = SLAB_SLOTS;
        slab.slot_bytes = reader->copy->sizes[span->size_class];
        slab.blocks.end -= range_size(range) % slab.slot_bytes;
    }
    struct slab *added = slabs_add(slabs, slab);
    if (slab.kind == SLAB_SLOTS && !take_free_list(reader, added, span) && !is_changing)
        slabs_give_up(slabs, added, "has a broken list of free blocks");
}

static void note_record(struct tcmalloc *tcmalloc, uint64_t address)
{
    const struct range *last = VECTOR_LAST(&tcmalloc->records);
    if (!last || last->start / MIN_PAGE_BYTES != address / MIN_PAGE_BYTES)
        VECTOR_PUSH(&tcmalloc->records, (struct range){address, address + 8});
}

static void read_leaf(struct reader *reader, struct range leaf, uint64_t first_page)
{
    const struct snapshot *snapshot = reader->tcmalloc->slabs.snapshot;
    struct cursor cursor = {.snapshot = snapshot};
    struct tcmalloc_span span = {0};
    struct range rest = leaf;
    for (uint64_t at, record, last = 0; cursor_next_word(&cursor, &rest, &at, &record);) {
        if (!record)
            continue;
        if (record != last && !memory_read(&snapshot->memory, record, sizeof span, &span))
            span = (struct tcmalloc_span){0};
        last = record;
        uint64_t page = first_page + (at - leaf.start) / 8;
        if (span.first_page == page && is_valid(reader, &span)) {
            add_span(reader, &span, is_in_hand(reader, record));
            note_record(reader->tcmalloc, record);
        } else if (page << reader->copy->page_shift >= reader->covered) {
            extend_gap(reader, page << reader->copy->page_shift, record);
        }
    }
}

void tcmalloc_add_spans(struct tcmalloc *tcmalloc, const struct tcmalloc_copy *copy)
{
    const struct snapshot *snapshot = tcmalloc->slabs.snapshot;
    struct cursor cursor = {.snapshot = snapshot};
    struct reader reader = {tcmalloc, copy, .blocks = cursor};
    uint64_t pages = tcmalloc_leaf_pages(copy), bytes = pages << copy->page_shift;
    CLEANUP(map_deinit) struct map seen = {0};
    struct range rest = copy->root;
    for (uint64_t at, leaf; cursor_next_word(&cursor, &rest, &at, &leaf);) {
        uint64_t number = (at - copy->root.start) / 8;
        /* A leaf is also made for the page before a span, and for the page after it. */
        struct range near = {number * bytes - !!number, (number + 1) * bytes + 1};
        if (!leaf)
            continue;
        if (leaf % 8 || !RANGE_FIND(&snapshot->mappings, leaf) ||
            !RANGE_OVERLAPS(&snapshot->mappings, near) ||
            map_get(&seen, leaf / (8 * pages)) != MAP_ABSENT) {
            slabs_report_damage(&tcmalloc->slabs,
                                "tcmalloc's page map has a wrong pointer at 0x%" PRIx64, at);
            continue;
        }
        map_put(&seen, leaf / (8 * pages), 0);
        note_record(tcmalloc, leaf);
        read_leaf(&reader, (struct range){leaf, leaf + 8 * pages}, number * pages);
    }
    close_gap(&reader, false);
}
