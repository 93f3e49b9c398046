/* Checks a page's record, and takes the blocks on its free lists out of the used ones. */
#include "inspector/heap/mimalloc/mimalloc.h"

/* Only the resident part counts, since mimalloc reserves far more than it uses. */
static const char in_segments[] = "unpurged pages of segments";
const struct free_pages mimalloc_in_segments = {in_segments, .is_released = true};
const struct free_pages mimalloc_in_collected_segments = {in_segments, .is_trimmable = true,
                                                          .is_released = true};
const struct free_pages mimalloc_in_arenas = {"unpurged pages of arenas", .is_trimmable = true,
                                              .is_released = true};

bool mimalloc_is_mapped(const struct mimalloc *mimalloc, struct range range)
{
    const mapping_list *mappings = &mimalloc->slabs.snapshot->mappings;
    uint64_t at = range.start;
    for (size_t i = RANGE_SEARCH(mappings, at);
         at < range.end && i < mappings->count && mappings->items[i].range.start <= at; i++)
        at = mappings->items[i].range.end;
    return range.start < range.end && at >= range.end;
}

static bool is_block_or_null(const struct mimalloc_page *page, uint64_t address)
{
    uint64_t offset = address - page->first_block;
    return !address ||
           (offset / page->block_bytes < page->reserved && offset % page->block_bytes == 0);
}

bool mimalloc_page_is_valid(const struct mimalloc_page *page)
{
    return range_contains(page->range, page->first_block) && page->first_block % 8 == 0 &&
           page->block_bytes && page->block_bytes % 8 == 0 && page->reserved &&
           page->reserved <= (page->range.end - page->first_block) / page->block_bytes &&
           (page->reserved == 1 || page->block_bytes <= UINT32_MAX) &&
           page->capacity <= page->reserved && page->used <= page->reserved &&
           is_block_or_null(page, page->free) && is_block_or_null(page, page->local_free) &&
           is_block_or_null(page, page->remote_free);
}

/* Adds to *COUNT. Fails at a link to anything but a block that is on no list yet. */
static bool take_list(struct slabs *slabs, struct slab *slab, struct cursor *cursor, uint64_t block,
                      enum slab_use use, uint32_t *count)
{
    for (; block; ++*count)
        if (!slabs_take(slabs, slab, block, use) || !cursor_read_word(cursor, block, &block))
            return false;
    return true;
}

void mimalloc_add_page(struct mimalloc *mimalloc, const struct mimalloc_page *page)
{
    struct slabs *slabs = &mimalloc->slabs;
    struct range blocks = {page->first_block,
                           page->first_block + page->reserved * page->block_bytes};
    struct slab *slab = slabs_add(
        slabs, (struct slab){page->range, page->reserved == 1 ? SLAB_LARGE : SLAB_SLOTS,
                             .blocks = blocks, .slot_bytes = (uint32_t)page->block_bytes});
    uint64_t *bits = slabs_bits(slabs, slab);
    for (uint64_t i = page->capacity / 64; i < bitmap_words(page->reserved); i++)
        bits[i] &= i == page->capacity / 64 ? (UINT64_C(1) << page->capacity % 64) - 1 : 0;

    struct cursor cursor = {.snapshot = slabs->snapshot};
    uint32_t local = 0, remote = 0;
    bool is_whole = take_list(slabs, slab, &cursor, page->free, SLAB_USE_FREE, &local);
    is_whole &= take_list(slabs, slab, &cursor, page->local_free, SLAB_USE_FREE, &local);
    is_whole &= take_list(slabs, slab, &cursor, page->remote_free, SLAB_USE_CACHED, &remote);
    if (!is_whole || local + page->used != page->capacity)
        VECTOR_PUSH(&mimalloc->suspects,
                    (struct mimalloc_suspect){
                        page->range, is_whole ? "has free lists that disagree with its count"
                                              : "has a broken list of free blocks"});
}

void mimalloc_add_free(struct mimalloc *mimalloc, struct range range, const struct free_pages *kind)
{
    if (range.start < range.end)
        slabs_add(&mimalloc->slabs, (struct slab){range, SLAB_FREE, .pages = kind});
}

void mimalloc_add_damaged(struct mimalloc *mimalloc, struct range range)
{
    if (range.start < range.end)
        slabs_give_up(&mimalloc->slabs,
                      slabs_add(&mimalloc->slabs, (struct slab){range, .kind = SLAB_METADATA}),
                      "has a record that makes no sense");
}

void mimalloc_add_claimed(struct mimalloc *mimalloc, struct range range)
{
    mimalloc_add_free(mimalloc, range, &mimalloc_in_arenas);
    if (snapshot_resident_bytes(mimalloc->slabs.snapshot, range))
        VECTOR_PUSH(&mimalloc->suspects,
                    (struct mimalloc_suspect){range, "is in use, but has no record"});
}

void mimalloc_refuse(struct mimalloc *mimalloc, struct range range)
{
    struct heap *heap = mimalloc->slabs.heap;
    VECTOR_PUSH(&heap->refused, range);
    heap->provider.second = mimalloc->slabs.allocator;
}
