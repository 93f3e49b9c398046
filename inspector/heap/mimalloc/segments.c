/* Reads mimalloc 2: its segments, the arenas around them, and each heap's delayed frees. */
#include "base/map.h"
#include "inspector/heap/mimalloc/mimalloc.h"

#define SEGMENT_BYTES (32 * MIB)
enum { SLICES = SEGMENT_BYTES / MIMALLOC_SLICE };

/* Secure and debug builds have two keys before the remote list, so that none of these fits them. */
static const struct layout {
    uint8_t record_bytes;
    enum { START_FIXED, START_BY_SIZE, START_STATED } start;
} layouts[] = {
    {96, START_STATED},  /* from 2.1.4 */
    {80, START_BY_SIZE}, /* 2.1.0 to 2.1.2 */
    {96, START_BY_SIZE}, /* the copy in free-threaded Python */
    {80, START_FIXED},   /* 2.0.9 */
};

/* A page's record, of which a segment's header has one for each slice. */
struct record {
    uint32_t slice_count, slice_offset;
    uint16_t flags, capacity, reserved, more_flags;
    uint64_t free;
    union {
        struct {
            uint32_t used, block_bytes;
            uint64_t local_free, remote_free, heap;
        } older; /* a block of 2 GiB or more has 2 GiB as its size, and fills its page */
        struct {
            uint64_t local_free;
            uint16_t used;
            uint64_t block_bytes, first_block, remote_free, heap;
        } newer;
    };
};

struct segment {
    struct range range;
    uint64_t used_pages, header_slices, records;
    uint64_t key; /* the main heap's cookie, which tells the copies of mimalloc apart */
};

typedef VECTOR(struct segment) segment_list;

/* The fields before these differ between versions, but these are always the last. */
static bool read_segment(const struct mimalloc *mimalloc, uint64_t start, struct segment *out)
{
    enum { FIRST = 24, LAST = 36, TO_RECORDS = 5 };
    uint64_t words[LAST + TO_RECORDS + 1];
    if (!memory_read(&mimalloc->slabs.snapshot->memory, start, sizeof words, words))
        return false;
    for (const uint64_t *at = words + FIRST; at <= words + LAST; at++) {
        uint64_t slices = at[0], header = at[1], is_huge = (uint32_t)at[2], entries = at[3];
        /* A secure build keeps the last slice for a guard page. */
        if (!header || header > 2 || slices <= header || slices > UINT32_MAX || is_huge > 1 ||
            MIN(slices, SLICES) - entries > 1 || at[TO_RECORDS] != header)
            continue;
        /* From 2.1.8, two links to other segments lie between the cookie and these fields. */
        const uint64_t *cookie = at[-1] % SEGMENT_BYTES ? at - 1 : at - 3;
        *out = (struct segment){{start, start + slices * MIMALLOC_SLICE},
                                cookie[-1],
                                header,
                                start + 8 * (uint64_t)(at + TO_RECORDS - words),
                                *cookie ^ start};
        return out->used_pages <= SLICES && mimalloc_is_mapped(mimalloc, out->range);
    }
    return false;
}

static void find_segments(const struct mimalloc *mimalloc, segment_list *out)
{
    uint64_t covered = 0;
    VECTOR_EACH (extent, &mimalloc->slabs.snapshot->extents) {
        for (uint64_t at = align_up(MAX(extent->range.start, covered), SEGMENT_BYTES);
             extent->bytes && at >= extent->range.start && at < extent->range.end;
             at = align_up(MAX(at + 1, covered), SEGMENT_BYTES)) {
            struct segment segment;
            if (!read_segment(mimalloc, at, &segment))
                continue;
            /* A freed segment keeps its header, while later ones may use the rest of its memory. */
            if (!segment.used_pages)
                segment.range.end = MIN(segment.range.end, at + SEGMENT_BYTES);
            covered = segment.range.end;
            VECTOR_PUSH(out, segment);
        }
    }
}

static uint64_t first_block_offset(const struct layout *layout, uint64_t size)
{
    if (layout->start == START_FIXED)
        return size <= 1024 ? 384 : 0;
    return size <= 64 ? 3 * size : size <= 512 ? size : 0;
}

enum slice_state { SLICE_NO_PAGE, SLICE_PAGE, SLICE_INVALID };

static enum slice_state read_page(const struct mimalloc *mimalloc, const struct layout *layout,
                                  const struct segment *segment, uint64_t slice,
                                  struct mimalloc_page *page, uint64_t *heap)
{
    struct record record;
    if (!memory_read(&mimalloc->slabs.snapshot->memory,
                     segment->records + slice * layout->record_bytes, sizeof record, &record))
        return SLICE_INVALID;
    if (!record.slice_count || !record.reserved)
        return SLICE_NO_PAGE;
    uint64_t start = segment->range.start + slice * MIMALLOC_SLICE;
    uint64_t size = record.slice_count * MIMALLOC_SLICE;
    *page = (struct mimalloc_page){
        {start, start + size}, record.newer.first_block, record.newer.block_bytes,
        record.reserved,       record.capacity,          record.newer.used,
        record.free,           record.newer.local_free,  record.newer.remote_free};
    *heap = record.newer.heap;
    if (layout->start != START_STATED) {
        page->block_bytes = record.older.block_bytes == 2 * GIB ? size : record.older.block_bytes;
        page->first_block = start + first_block_offset(layout, page->block_bytes);
        page->used = record.older.used;
        page->local_free = record.older.local_free;
        page->remote_free = record.older.remote_free;
        *heap = record.older.heap;
    }
    page->remote_free &= ~MIMALLOC_REMOTE_FLAGS;
    return !record.slice_offset && size <= segment->range.end - start &&
                   mimalloc_page_is_valid(page) &&
                   page->reserved == (page->range.end - page->first_block) / page->block_bytes
               ? SLICE_PAGE
               : SLICE_INVALID;
}

static uint64_t count_records(const struct segment *segment)
{
    return MIN(range_size(segment->range) / MIMALLOC_SLICE, SLICES);
}

/* The layout that fits the most pages, if that is over half of them. */
static const struct layout *choose_layout(const struct mimalloc *mimalloc,
                                          const segment_list *segments, uint64_t key)
{
    enum { ENOUGH_PAGES = 2000 };
    uint64_t fitting[ARRAY_SIZE(layouts)] = {0}, pages = 0, heap;
    size_t best = 0;
    VECTOR_EACH (segment, segments) {
        if (segment->key != key || !segment->used_pages || pages >= ENOUGH_PAGES)
            continue;
        pages += segment->used_pages;
        struct mimalloc_page page;
        for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
            for (uint64_t slice = segment->header_slices; slice < count_records(segment); slice++)
                fitting[i] +=
                    read_page(mimalloc, &layouts[i], segment, slice, &page, &heap) == SLICE_PAGE;
    }
    for (size_t i = 1; i < ARRAY_SIZE(layouts); i++)
        best = fitting[i] > fitting[best] ? i : best;
    return !pages || 2 * fitting[best] > pages ? &layouts[best] : NULL;
}

static void add_heap(struct mimalloc *mimalloc, const struct layout *layout, uint64_t heap)
{
    enum { OLD_DELAYED = 2840, NEW_DELAYED = 8, FIRST_HEAP_OF_THREAD = 16 };
    uint64_t delayed = heap + (layout->start == START_STATED ? NEW_DELAYED : OLD_DELAYED);
    VECTOR_PUSH(&mimalloc->delayed_lists, mimalloc_word(mimalloc, delayed));

    /* A thread's first heap shares a small mapping with its other data. Each points at the other.
     */
    uint64_t data = mimalloc_word(mimalloc, heap);
    const struct mapping *mapping = RANGE_FIND(&mimalloc->slabs.snapshot->mappings, heap);
    if (mapping && mapping->type == MAPPING_ANONYMOUS && heap % MIN_PAGE_BYTES == 0 &&
        data - heap < MIN_PAGE_BYTES &&
        mimalloc_word(mimalloc, data + FIRST_HEAP_OF_THREAD) == heap)
        slabs_add(&mimalloc->slabs,
                  (struct slab){snapshot_pages_of(mimalloc->slabs.snapshot,
                                                  (struct range){heap, heap + 2 * MIN_PAGE_BYTES}),
                                .kind = SLAB_METADATA});
}

/*
 * From 2.1.4, mi_collect on the main thread purges the segments of that thread's heap, which is a
 * global, and those of threads that have ended, whose pages have no heap.
 */
static bool is_collected(const struct mimalloc *mimalloc, const struct layout *layout,
                         uint64_t heap)
{
    bool is_reached = !heap;
    VECTOR_EACH (globals, &mimalloc->globals)
        is_reached |= range_contains(globals->range, heap);
    return is_reached && layout->start == START_STATED;
}

/* Whatever lies between the pages is free. The records of free spans can be stale or half made. */
static void add_segment(struct mimalloc *mimalloc, const struct layout *layout,
                        const struct segment *segment, struct map *heaps)
{
    struct range gap = {segment->range.start + segment->header_slices * MIMALLOC_SLICE, 0};
    slabs_add(&mimalloc->slabs,
              (struct slab){{segment->range.start, gap.start}, .kind = SLAB_METADATA});
    uint64_t pages = 0, heap;
    bool is_gap_damaged = false, has_damage = false;
    const struct free_pages *gap_kind = &mimalloc_in_segments;
    for (uint64_t slice = segment->header_slices, end = count_records(segment);; slice++) {
        struct mimalloc_page page;
        bool is_end = slice >= end;
        enum slice_state state =
            is_end ? SLICE_PAGE : read_page(mimalloc, layout, segment, slice, &page, &heap);
        is_gap_damaged |= state == SLICE_INVALID;
        if (state != SLICE_PAGE)
            continue;
        if (!is_end && !pages && is_collected(mimalloc, layout, heap))
            gap_kind = &mimalloc_in_collected_segments;
        gap.end = is_end ? segment->range.end : page.range.start;
        if (is_gap_damaged)
            mimalloc_add_damaged(mimalloc, gap);
        else
            mimalloc_add_free(mimalloc, gap, gap_kind);
        has_damage |= is_gap_damaged;
        if (is_end)
            break;
        mimalloc_add_page(mimalloc, &page);
        if (heap && map_get(heaps, heap) == MAP_ABSENT) {
            map_put(heaps, heap, 0);
            add_heap(mimalloc, layout, heap);
        }
        pages++;
        gap.start = page.range.end;
        is_gap_damaged = false;
        slice += range_size(page.range) / MIMALLOC_SLICE - 1;
    }
    if (pages != segment->used_pages && !has_damage)
        VECTOR_PUSH(&mimalloc->suspects,
                    (struct mimalloc_suspect){segment->range,
                                              "is in a segment whose count of pages is wrong"});
}

/* An arena has a bitmap with a bit for each 32 MiB in use. A pointer to its end comes before it. */
static bool add_arena(struct mimalloc *mimalloc, const segment_list *segments, uint64_t arena,
                      uint64_t fields)
{
    enum { MAX_ARENA_BYTES = 256, MAX_BLOCKS = 1 << 16 };
    uint64_t start = mimalloc_word(mimalloc, fields), count = mimalloc_word(mimalloc, fields + 8);
    uint64_t bitmap = 0;
    if (start % SEGMENT_BYTES || count > MAX_BLOCKS ||
        mimalloc_word(mimalloc, fields + 16) != bitmap_words(count) ||
        !mimalloc_is_mapped(mimalloc, (struct range){start, start + count * SEGMENT_BYTES}))
        return false;
    for (uint64_t at = fields + 24; !bitmap && at < arena + MAX_ARENA_BYTES; at += 8) {
        uint64_t candidate = mimalloc_word(mimalloc, at) - 8 * bitmap_words(count);
        bitmap = candidate > at && candidate <= at + 40 ? candidate : 0;
    }
    for (uint64_t i = 0; bitmap && i < count; i++) {
        struct range block = {start + i * SEGMENT_BYTES, start + (i + 1) * SEGMENT_BYTES};
        const struct segment *segment = RANGE_FIND(segments, block.start);
        if (segment)
            block.start = MIN(segment->range.end, block.end);
        if (!segment && mimalloc_word(mimalloc, bitmap + i / 64 * 8) >> i % 64 & 1)
            mimalloc_add_claimed(mimalloc, block);
        else
            mimalloc_add_free(mimalloc, block, &mimalloc_in_arenas);
    }
    return bitmap;
}

/* An array among the globals points at the arenas, each of which begins with its number. */
static void add_arenas(struct mimalloc *mimalloc, const segment_list *segments,
                       struct range globals)
{
    enum { OLD_FIELDS = 8, NEW_FIELDS = 32, MAX_ARENAS = 256 };
    struct cursor cursor = {.snapshot = mimalloc->slabs.snapshot};
    struct range rest = globals;
    bool is_seen[MAX_ARENAS] = {0};
    for (uint64_t at, arena; cursor_next_word(&cursor, &rest, &at, &arena);) {
        if (!arena || (arena % MIN_PAGE_BYTES && !range_contains(globals, arena)))
            continue;
        uint32_t number = (uint32_t)mimalloc_word(mimalloc, arena);
        if (!number || number >= MAX_ARENAS || is_seen[number])
            continue;
        is_seen[number] = add_arena(mimalloc, segments, arena, arena + NEW_FIELDS) ||
                          add_arena(mimalloc, segments, arena, arena + OLD_FIELDS);
    }
}

/* A copy of a segment, such as one in a core that the target has read, has no such key there. */
static struct mimalloc_globals *find_key(const struct mimalloc *mimalloc, uint64_t key)
{
    struct cursor cursor = {.snapshot = mimalloc->slabs.snapshot};
    VECTOR_EACH (globals, &mimalloc->globals) {
        struct range rest = globals->range;
        for (uint64_t at, value; key && cursor_next_word(&cursor, &rest, &at, &value);)
            if (value == key)
                return globals;
    }
    return NULL;
}

void mimalloc_walk_segments(struct mimalloc *mimalloc)
{
    enum { MAX_COPIES = 64 };
    CLEANUP(map_deinit) struct map keys = {0};
    CLEANUP(map_deinit) struct map heaps = {0};
    segment_list segments = {0};
    find_segments(mimalloc, &segments);
    VECTOR_EACH (first, &segments) {
        if (keys.count >= MAX_COPIES || map_get(&keys, first->key) != MAP_ABSENT)
            continue;
        map_put(&keys, first->key, 0);
        struct mimalloc_globals *globals = find_key(mimalloc, first->key);
        const struct layout *layout =
            globals ? choose_layout(mimalloc, &segments, first->key) : NULL;
        VECTOR_EACH (segment, &segments) {
            if (!globals || segment->key != first->key)
                continue;
            if (!layout)
                mimalloc_refuse(mimalloc, segment->range);
            else if (segment->used_pages)
                add_segment(mimalloc, layout, segment, &heaps);
            else
                mimalloc_add_free(mimalloc, segment->range, &mimalloc_in_arenas);
        }
        if (layout && !globals->has_mimalloc) {
            add_arenas(mimalloc, &segments, globals->range);
            globals->has_mimalloc = true;
        }
    }
    VECTOR_DEINIT(&segments);
}

/* The first block that another thread frees in a full page goes to a list of the page's heap. */
void mimalloc_take_delayed(struct mimalloc *mimalloc)
{
    struct slabs *slabs = &mimalloc->slabs;
    VECTOR_EACH (first, &mimalloc->delayed_lists) {
        for (uint64_t block = *first; block; block = mimalloc_word(mimalloc, block)) {
            if (!slabs_take(slabs, slabs_find(slabs, block), block, SLAB_USE_CACHED)) {
                slabs_report_damage(slabs,
                                    "mimalloc's list of delayed frees leads to 0x%" PRIx64
                                    ", which is no block",
                                    block);
                break;
            }
        }
    }
}
