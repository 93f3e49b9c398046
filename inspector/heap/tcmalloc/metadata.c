/* Finds the memory that has tcmalloc's own records. It lies between the spans, and has no list. */
#include "inspector/heap/tcmalloc/tcmalloc.h"

#define CHUNK_BYTES (8 * MIB)
/* A block of LowLevelAlloc begins with its size, and then one of these mixed with its address. */
#define LOW_LEVEL_USED UINT64_C(0x4c833e95)
#define LOW_LEVEL_FREE (~LOW_LEVEL_USED)

/* The part of ADDRESS's mapping around it that has no span. It is empty if a span has ADDRESS. */
static struct range gap_around(const struct slabs *slabs, uint64_t address)
{
    const struct mapping *mapping = RANGE_FIND(&slabs->snapshot->mappings, address);
    size_t next = RANGE_SEARCH(&slabs->list, address);
    struct range gap = {next ? slabs->list.items[next - 1].range.end : 0,
                        next < slabs->list.count ? slabs->list.items[next].range.start
                                                 : UINT64_MAX};
    return mapping && address < gap.end ? range_intersect(gap, mapping->range) : (struct range){0};
}

/*
 * A chunk is filled from its start, so its first known record is there or soon after. The padding
 * that aligns the next span is counted with it.
 */
static void find_chunks(struct tcmalloc *tcmalloc, range_list *out)
{
    uint64_t padding = UINT64_C(1) << tcmalloc->copies.items[0].page_shift, covered = 0;
    VECTOR_SORT(&tcmalloc->records, range_compare);
    VECTOR_EACH (record, &tcmalloc->records) {
        struct range gap = range_intersect(gap_around(&tcmalloc->slabs, record->start),
                                           (struct range){covered, UINT64_MAX});
        if (!range_contains(gap, record->start))
            continue;
        uint64_t start = range_size(gap) % CHUNK_BYTES <= padding
                             ? record->start - (record->start - gap.start) % CHUNK_BYTES
                             : align_down(record->start, MIN_PAGE_BYTES);
        start = MAX(gap.start, MIN(start, gap.end - MIN(CHUNK_BYTES, range_size(gap))));
        covered = start + CHUNK_BYTES + padding >= gap.end ? gap.end : start + CHUNK_BYTES;
        range_list_append(out, (struct range){start, covered});
    }
}

static bool is_low_level_block(uint64_t address, uint64_t magic)
{
    return (magic ^ address) == LOW_LEVEL_USED || (magic ^ address) == LOW_LEVEL_FREE;
}

/* Its first arena is a global, with the header of an empty block that is set on first use. */
static bool uses_low_level_blocks(const struct tcmalloc *tcmalloc)
{
    struct cursor cursor = {.snapshot = tcmalloc->slabs.snapshot};
    VECTOR_EACH (copy, &tcmalloc->copies) {
        struct range rest = copy->globals;
        for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);)
            if (is_low_level_block(at - 8, value))
                return true;
    }
    return false;
}

/* The heap profiler keeps the address of every block in these, so they would hold all leaks. */
static void find_low_level_blocks(const struct tcmalloc *tcmalloc, range_list *out)
{
    uint64_t at = 0;
    VECTOR_EACH (extent, &tcmalloc->slabs.snapshot->extents) {
        for (at = MAX(at, extent->range.start); extent->bytes && at < extent->range.end;) {
            const struct slab *slab = slabs_find(&tcmalloc->slabs, at);
            uint64_t size = !slab && is_low_level_block(at, tcmalloc_word(tcmalloc, at + 8))
                                ? tcmalloc_word(tcmalloc, at)
                                : 0;
            if (size && size % 16 == 0 && size <= gap_around(&tcmalloc->slabs, at).end - at &&
                size < 64 * GIB) {
                range_list_append(out, (struct range){at, at + size});
                at += size;
            } else {
                at = slab ? slab->range.end : align_up(at + 1, MIN_PAGE_BYTES);
            }
        }
    }
}

void tcmalloc_add_metadata(struct tcmalloc *tcmalloc)
{
    range_list found = {0}, low_level = {0};
    find_chunks(tcmalloc, &found);
    if (uses_low_level_blocks(tcmalloc))
        find_low_level_blocks(tcmalloc, &low_level);
    VECTOR_EACH (range, &low_level)
        VECTOR_PUSH(&found, *range);
    VECTOR_EACH (copy, &tcmalloc->copies) {
        struct range tables = tcmalloc_page_tables(copy);
        VECTOR_PUSH(&found, (struct range){align_up(tables.start, MIN_PAGE_BYTES),
                                           align_down(tables.end, MIN_PAGE_BYTES)});
    }
    range_list_normalize(&found);
    VECTOR_EACH (range, &found)
        slabs_add(&tcmalloc->slabs, (struct slab){*range, .kind = SLAB_METADATA});
    slabs_sort(&tcmalloc->slabs);
    VECTOR_DEINIT(&found);
    VECTOR_DEINIT(&low_level);
}
