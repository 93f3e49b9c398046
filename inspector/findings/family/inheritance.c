#include "inspector/findings/family/inheritance.h"

#include <zlib.h>

#include "base/bitmap.h"
#include "inspector/target/family/counted_pages.h"

/* An odd number of words, so that the samples meet every field of equal objects. */
enum { SAMPLE_STRIDE = 31 * 8 };
/* Further lost blocks are known only by their pages, as held blocks are. */
enum { MAX_LOST_BLOCKS = 1 << 17 };

static void take_samples(const uint8_t *page, uint8_t samples[INHERITANCE_SAMPLES])
{
    for (size_t i = 0; i < INHERITANCE_SAMPLES; i++) {
        uint64_t word = load_word(page + (i + 1) * SAMPLE_STRIDE);
        samples[i] = word ? (uint8_t)(1 + (word * UINT64_C(0x9e3779b97f4a7c15) >> 32) % 255) : 0;
    }
}

/* Reference counts, locks and counters change. Most other words stay, and unused space fills. */
static bool are_alike(const uint8_t *worker, const uint8_t *parent)
{
    enum { ALWAYS_ALLOWED = 2 };
    int equal = 0, changed = 0;
    for (size_t i = 0; i < INHERITANCE_SAMPLES; i++) {
        equal += parent[i] && worker[i] == parent[i];
        changed += parent[i] && worker[i] != parent[i];
    }
    return changed <= equal + ALWAYS_ALLOWED;
}

static bool is_private(const struct snapshot *snapshot, const struct extent *extent, uint64_t page)
{
    const struct mapping *mapping = RANGE_FIND(&snapshot->mappings, page);
    return extent->bytes && extent->resident && mapping && !mapping->shared &&
           (mapping->type == MAPPING_ANONYMOUS || mapping->anonymous_bytes);
}

static uint64_t edge_of(uint64_t address)
{
    return address % MIN_PAGE_BYTES / INHERITANCE_EDGE_BYTES;
}

static void mark_edge(struct inheritance *inheritance, struct page_sketch **last, uint64_t address)
{
    if (!*last || !range_contains((*last)->range, address))
        *last = RANGE_FIND(&inheritance->pages, address);
    if (*last)
        bitmap_set((*last)->edges, edge_of(address));
}

/* Returns false for a block that is larger than a page. */
static bool hash_block(const struct snapshot *snapshot, struct range block, uint64_t *out)
{
    uint8_t bytes[MIN_PAGE_BYTES];
    /* glibc keeps the size of a free neighbour in the last word. */
    uint64_t size = range_size(block) - MIN(range_size(block), 8);
    if (size > sizeof bytes || !memory_read(&snapshot->memory, block.start, size, bytes))
        return false;
    *out = block.start ^ (uint64_t)crc32_z(size, bytes, size) << 32;
    return true;
}

struct edge_marker {
    struct inheritance *inheritance;
    struct page_sketch *last;
};

static void mark_edges(void *context, uint32_t step, struct range range, bool is_object)
{
    (void)step, (void)is_object;
    struct edge_marker *marker = context;
    mark_edge(marker->inheritance, &marker->last, range.start);
    mark_edge(marker->inheritance, &marker->last, range.end - 1);
}

void inheritance_init(struct inheritance *inheritance, const struct model *parent)
{
    const struct snapshot *snapshot = parent->snapshot;
    const struct ownership *ownership = parent->ownership;
    *inheritance = (struct inheritance){.lineage = counted_pages_lineage(snapshot)};
    VECTOR_EACH (extent, &snapshot->extents) {
        for (uint64_t at = extent->range.start; at < extent->range.end; at += MIN_PAGE_BYTES) {
            if (!is_private(snapshot, extent, at))
                continue;
            struct page_sketch sketch = {.range = {at, at + MIN_PAGE_BYTES}};
            take_samples(extent->bytes + (at - extent->range.start), sketch.samples);
            VECTOR_PUSH(&inheritance->pages, sketch);
        }
    }
    struct heap_iterator iterator = heap_iterate(parent->blocks);
    struct edge_marker marker = {inheritance, NULL};
    struct managed_heap *objects = ownership ? ownership->references.heap : NULL;
    if (objects && objects->functions->list_ranges)
        objects->functions->list_ranges(objects, mark_edges, &marker);
    for (uint32_t number = 0; number < parent->blocks->block_count; number++) {
        struct range block = heap_advance(&iterator, number).range;
        mark_edges(&marker, 0, block, false);
        uint64_t hash;
        if (ownership && ownership_owner_of(ownership, number) == ownership->lost_owner &&
            inheritance->lost.count < MAX_LOST_BLOCKS && hash_block(snapshot, block, &hash))
            map_put(&inheritance->lost, hash, 0);
    }
}

void inheritance_deinit(struct inheritance *inheritance)
{
    VECTOR_DEINIT(&inheritance->pages);
    map_deinit(&inheritance->lost);
}

bool inheritance_applies(const struct inheritance *inheritance, const struct snapshot *snapshot)
{
    return inheritance->pages.count && inheritance->lineage == counted_pages_lineage(snapshot);
}

/* Nothing can write to a page that has only lost blocks. So the worker has filled such a page
 * itself, even if its parent has lost the same blocks. */
static void find_lost_pages(const struct model *model, range_list *out)
{
    enum { LARGEST_HEADER = 16 };
    const struct ownership *ownership = model->ownership;
    struct heap_iterator iterator = heap_iterate(model->blocks);
    for (uint32_t number = 0; ownership && number < model->blocks->block_count; number++) {
        if (ownership_owner_of(ownership, number) != ownership->lost_owner)
            continue;
        struct range block = heap_advance(&iterator, number).range;
        range_list_append(out, (struct range){block.start - LARGEST_HEADER, block.end});
    }
    range_list_normalize(out);
}

static bool is_lost_page(const struct copies *copies, uint64_t address)
{
    uint64_t page = align_down(address, MIN_PAGE_BYTES);
    return range_list_overlap(&copies->lost, (struct range){page, page + MIN_PAGE_BYTES}) ==
           MIN_PAGE_BYTES;
}

void inheritance_find_copies(const struct inheritance *inheritance, const struct model *worker,
                             const range_list *repeated, struct copies *out)
{
    const struct snapshot *snapshot = worker->snapshot;
    find_lost_pages(worker, &out->lost);
    VECTOR_EACH (extent, &snapshot->extents) {
        for (uint64_t at = extent->range.start; at < extent->range.end; at += MIN_PAGE_BYTES) {
            const struct page_sketch *sketch =
                RANGE_FIND(repeated, at) ? NULL : RANGE_FIND(&inheritance->pages, at);
            if (!sketch || !is_private(snapshot, extent, at) || is_lost_page(out, at))
                continue;
            uint8_t samples[INHERITANCE_SAMPLES];
            take_samples(extent->bytes + (at - extent->range.start), samples);
            if (are_alike(samples, sketch->samples))
                range_list_append(&out->pages, sketch->range);
        }
    }
}

void copies_deinit(struct copies *copies)
{
    VECTOR_DEINIT(&copies->pages);
    VECTOR_DEINIT(&copies->lost);
}

bool inheritance_has_lost(const struct inheritance *inheritance, const struct snapshot *worker,
                          const struct copies *copies, struct range block)
{
    uint64_t hash;
    return inheritance->lost.count && RANGE_FIND(&copies->lost, block.start) &&
           !(is_lost_page(copies, block.start) && is_lost_page(copies, block.end - 1)) &&
           hash_block(worker, block, &hash) && map_get(&inheritance->lost, hash) != MAP_ABSENT;
}

bool inheritance_has_block(const struct inheritance *inheritance, struct range block)
{
    const struct page_sketch *first = RANGE_FIND(&inheritance->pages, block.start);
    if (!first || !bitmap_test(first->edges, edge_of(block.start)))
        return false;
    const struct page_sketch *last = range_contains(first->range, block.end - 1)
                                         ? first
                                         : RANGE_FIND(&inheritance->pages, block.end - 1);
    /* The parent may never have touched the end. */
    return !last || bitmap_test(last->edges, edge_of(block.end - 1));
}
