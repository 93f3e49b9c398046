/* Reads the extents' records, with the layout and the size classes that agree with them best. */
#include "inspector/heap/jemalloc/jemalloc.h"

enum { ARENA_MASK = 0xfff, SLAB_BIT = 1 << 12, CLASS_MASK = 0xff };
enum { BITMAP_OFFSET = 64, CLASS_COUNT = 200 };
enum { STATE_ACTIVE, STATE_DIRTY, STATE_MUZZY, STATE_RETAINED };

struct layout {
    unsigned state_shift, class_shift; /* the count of free slots follows the class */
    uint64_t quantum;                  /* the step between the smallest classes */
};

/* 5.3, then 5.1 and 5.2. Redis and Valkey build their own copy with a quantum of 8. */
static const struct layout layouts[] = {{17, 20, 16}, {17, 20, 8}, {16, 18, 16}, {16, 18, 8}};

static const struct free_pages free_pages[] = {
    [STATE_DIRTY] = {"dirty pages", .is_trimmable = true},
    [STATE_MUZZY] = {"muzzy pages", .is_trimmable = true},
    [STATE_RETAINED] = {"retained pages", .is_released = true}};

struct reader {
    struct jemalloc *jemalloc;
    struct cursor cursor;
    uint64_t page;
    struct layout layout;
    uint64_t sizes[CLASS_COUNT];
    uint64_t padding; /* a large block's extent has a page more, so that it can start anywhere */
};

/* After the first four multiples of the quantum, there are four classes for each doubling. */
static void set_layout(struct reader *reader, struct layout layout)
{
    reader->layout = layout;
    uint64_t size = 0, step = layout.quantum;
    for (size_t i = 0; i < CLASS_COUNT; i++) {
        step *= size == 8 * step ? 2 : 1;
        reader->sizes[i] = size = !i ? 8 : align_down(size, step) + step;
    }
}

static unsigned state_of(const struct reader *reader, uint64_t bits)
{
    return (unsigned)(bits % (1U << reader->layout.class_shift) >> reader->layout.state_shift);
}

static unsigned class_of(const struct reader *reader, uint64_t bits)
{
    return bits >> reader->layout.class_shift & CLASS_MASK;
}

static bool is_used(const struct reader *reader, const struct jemalloc_extent *extent)
{
    uint64_t bits = extent->record.bits;
    return state_of(reader, bits) == STATE_ACTIVE && class_of(reader, bits) < CLASS_COUNT;
}

static uint64_t max_slots(const struct reader *reader)
{
    return reader->page / 8;
}

static uint64_t count_slots(const struct reader *reader, const struct jemalloc_record *record)
{
    return range_size(jemalloc_record_range(record, reader->page)) /
           reader->sizes[class_of(reader, record->bits)];
}

static uint64_t free_count_of(const struct reader *reader, uint64_t bits)
{
    return bits >> (reader->layout.class_shift + 8) & (2 * max_slots(reader) - 1);
}

struct agreement {
    size_t tried, agreeing; /* with the class in their leaf, and with their own size */
    size_t filled;          /* slabs that their slots fill exactly, as they do by default */
};

static struct agreement test_layout(const struct reader *reader,
                                    const jemalloc_extent_list *extents)
{
    enum { SAMPLES = 2048 };
    struct agreement result = {0};
    for (size_t i = 0; i < extents->count; i += extents->count / SAMPLES + 1) {
        const struct jemalloc_extent *extent = &extents->items[i];
        uint64_t bits = extent->record.bits;
        result.tried += is_used(reader, extent);
        if (!is_used(reader, extent) || class_of(reader, bits) != extent->size_class)
            continue;
        uint64_t size = range_size(jemalloc_record_range(&extent->record, reader->page));
        uint64_t slot = reader->sizes[extent->size_class], count = size / slot;
        if (bits & SLAB_BIT) {
            result.agreeing +=
                count && count <= max_slots(reader) && free_count_of(reader, bits) <= count;
            result.filled += size % slot == 0;
        } else {
            result.agreeing += slot + reader->page >= size || slot < 4 * reader->page;
        }
    }
    return result;
}

static bool choose_layout(struct reader *reader, const jemalloc_extent_list *extents)
{
    struct agreement most = {0};
    size_t best = 0;
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        set_layout(reader, layouts[i]);
        struct agreement result = test_layout(reader, extents);
        if (result.agreeing + result.filled > most.agreeing + most.filled) {
            best = i;
            most = result;
        }
    }
    set_layout(reader, layouts[best]);
    VECTOR_EACH (extent, extents)
        if (is_used(reader, extent) && !(extent->record.bits & SLAB_BIT) &&
            (extent->record.address % reader->page ||
             range_size(jemalloc_record_range(&extent->record, reader->page)) ==
                 reader->sizes[class_of(reader, extent->record.bits)] + reader->page))
            reader->padding = reader->page;
    return most.agreeing && most.agreeing >= most.tried - most.tried / 4;
}

/* A set bit means a free slot. A thread updates the bits and the count one after the other. */
static void add_slab(struct reader *reader, const struct jemalloc_extent *extent, struct slab slab)
{
    struct slabs *slabs = &reader->jemalloc->slabs;
    uint64_t count = count_slots(reader, &extent->record), free_count = 0;
    if (!count || count > max_slots(reader)) {
        slab.kind = SLAB_METADATA;
        slabs_give_up(slabs, slabs_add(slabs, slab), "has a wrong size class");
        return;
    }
    slab.slot_bytes = (uint32_t)reader->sizes[class_of(reader, extent->record.bits)];
    slab.blocks = (struct range){slab.range.start, slab.range.start + count * slab.slot_bytes};
    struct slab *added = slabs_add(slabs, slab);
    uint64_t *used = slabs_bits(slabs, added);
    for (uint64_t i = 0, word; i < bitmap_words(count); i++) {
        word =
            cursor_read_word(&reader->cursor, extent->record_address + BITMAP_OFFSET + 8 * i, &word)
                ? word
                : 0;
        free_count += (uint64_t)__builtin_popcountll(used[i] & word);
        used[i] &= ~word;
    }
    if (free_count != free_count_of(reader, extent->record.bits))
        VECTOR_PUSH(&reader->jemalloc->miscounted, slab.range.start);
}

static void add_extent(struct reader *reader, const struct jemalloc_extent *extent)
{
    struct slabs *slabs = &reader->jemalloc->slabs;
    const struct jemalloc_record *record = &extent->record;
    struct slab slab = {jemalloc_record_range(record, reader->page), SLAB_SLOTS,
                        .arena = record->bits & ARENA_MASK};
    if (slab.range.end <= slab.range.start ||
        !RANGE_FIND(&slabs->snapshot->mappings, slab.range.end - 1)) {
        if (is_used(reader, extent))
            slabs_report_damage(slabs, "jemalloc's extent at 0x%" PRIx64 " has a wrong size",
                                slab.range.start);
    } else if (!is_used(reader, extent)) {
        /* Any other state is that of pages on their way from one of these lists to another. */
        unsigned state = state_of(reader, record->bits);
        slab.kind = SLAB_FREE;
        slab.pages =
            &free_pages[state == STATE_MUZZY || state == STATE_RETAINED ? state : STATE_DIRTY];
        slabs_add(slabs, slab);
    } else if (record->bits & SLAB_BIT) {
        add_slab(reader, extent, slab);
    } else {
        /* The profiler gives a small block an extent. From 5.3.1 a large one may be less than its
         * class. */
        uint64_t size = MIN(reader->sizes[class_of(reader, record->bits)],
                            range_size(slab.range) - reader->padding);
        slab.kind = size ? SLAB_LARGE : SLAB_METADATA;
        slab.blocks = (struct range){record->address, MIN(record->address + size, slab.range.end)};
        slabs_add(slabs, slab);
    }
}

bool jemalloc_add_extents(struct jemalloc *jemalloc, const struct jemalloc_tree *tree,
                          const jemalloc_extent_list *extents)
{
    struct reader reader = {jemalloc, .cursor = {.snapshot = jemalloc->slabs.snapshot},
                            UINT64_C(1) << tree->page_shift};
    if (!choose_layout(&reader, extents))
        return false;
    VECTOR_RESERVE(&jemalloc->slabs.list,
                   jemalloc->slabs.list.count + extents->count + jemalloc->base_blocks.count);
    VECTOR_EACH (extent, extents)
        add_extent(&reader, extent);
    return true;
}
