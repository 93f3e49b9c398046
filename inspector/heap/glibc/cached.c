/* Marks the chunks in tcaches and fastbins. They are free, but the headers show them as used. */
#include "inspector/heap/glibc/glibc.h"

struct tcache_layout {
    uint64_t bin_count, count_size;
};

/* struct tcache_perthread_struct: a count for each bin, then a pointer for each. */
static const struct tcache_layout tcache_layouts[] = {
    {64, 1}, /* 2.26 */
    {64, 2}, /* 2.30 */
    {76, 2}, /* 2.42: each of the last twelve bins holds the sizes up to the next power of two */
};

enum { TCACHE_SMALL_BINS = 64, TCACHE_LARGEST_SMALL = 1040 };

struct free_list {
    enum cache_kind kind;
    uint64_t bin;
    uint64_t first; /* a tcache points at a chunk's data, a fastbin at its header */
};

static bool fits_bin(uint64_t size, uint64_t bin)
{
    if (bin < TCACHE_SMALL_BINS)
        return size == CHUNK_MIN_SIZE + bin * CHUNK_ALIGNMENT;
    return size > TCACHE_LARGEST_SMALL && size >> (bin - TCACHE_SMALL_BINS) >> 10 == 1;
}

/* The size of the chunk whose data is at ADDRESS, or 0 if no span has room for it. */
static uint64_t chunk_size(const struct glibc *glibc, uint64_t address,
                           const struct glibc_span **span)
{
    *span = address % CHUNK_ALIGNMENT ? NULL : RANGE_FIND(&glibc->spans, address - CHUNK_HEADER);
    uint64_t size =
        *span ? align_down(memory_word(glibc->memory, address - 8), CHUNK_ALIGNMENT) : 0;
    return size >= CHUNK_MIN_SIZE && size <= (*span)->range.end - address ? size : 0;
}

static uint64_t data_of(const struct free_list *list, uint64_t pointer)
{
    return pointer + (list->kind == CACHE_FASTBIN ? CHUNK_HEADER : 0);
}

/* With a large glibc.malloc.tcache_max, even a mapped chunk can wait in the tcache. */
static struct glibc_mapped *find_mapped(const struct glibc *glibc, const struct free_list *list,
                                        uint64_t data)
{
    struct glibc_mapped *mapped =
        list->bin >= TCACHE_SMALL_BINS ? RANGE_FIND(&glibc->mapped, data) : NULL;
    return mapped && mapped->block.start == data && range_size(mapped->block) ? mapped : NULL;
}

static bool is_member(const struct glibc *glibc, const struct free_list *list, uint64_t pointer)
{
    const struct glibc_span *span;
    return fits_bin(chunk_size(glibc, data_of(list, pointer), &span), list->bin) ||
           find_mapped(glibc, list, pointer);
}

/* Safe-linking, since glibc 2.32: a link is XORed with the page number of its own address. */
static uint64_t follow_link(const struct glibc *glibc, uint64_t data, bool masked)
{
    return memory_word(glibc->memory, data) ^ (masked ? data >> 12 : 0);
}

/* The number of valid links when the list is read this way, or UINT64_MAX if all are valid. */
static uint64_t measure_list(const struct glibc *glibc, const struct free_list *list, bool masked)
{
    uint64_t length = 0, checkpoint = 0;
    for (uint64_t pointer = list->first; pointer;
         pointer = follow_link(glibc, data_of(list, pointer), masked)) {
        if (pointer == checkpoint || !is_member(glibc, list, pointer))
            return length;
        /* Brent's algorithm: a checkpoint at each power of two finds any cycle. */
        length++;
        checkpoint = length & (length - 1) ? checkpoint : pointer;
    }
    return UINT64_MAX;
}

/* In a program that is not position independent, addresses are low, and a wrongly decoded link can
 * hit a chunk of the right size. So only a list that ends properly proves the encoding. */
static bool has_masked_links(struct glibc *glibc, const struct free_list *list)
{
    if (glibc->masks_links || !list->first)
        return true;
    uint64_t length = measure_list(glibc, list, true);
    glibc->masks_links = length == UINT64_MAX;
    return glibc->masks_links || length >= measure_list(glibc, list, false);
}

static void mark_list(struct glibc *glibc, const struct free_list *list, const char *list_name)
{
    uint64_t previous = 0;
    bool masked = has_masked_links(glibc, list);
    for (uint64_t pointer = list->first; pointer; pointer = follow_link(glibc, previous, masked)) {
        const struct glibc_span *span;
        uint64_t data = data_of(list, pointer);
        const char *fault = "leads out of the heap";
        struct glibc_mapped *mapped = find_mapped(glibc, list, data);
        if (mapped) {
            mapped->block.end = data;
            fault = NULL;
        } else if (fits_bin(chunk_size(glibc, data, &span), list->bin)) {
            uint64_t *cached = span->cached;
            uint64_t granule = (data - span->range.start) / CHUNK_ALIGNMENT;
            bool seen = bitmap_test(cached, granule) || bitmap_test(cached, granule + 1);
            fault = seen ? "has a cycle, as after a double free," : NULL;
            bitmap_set(cached, granule + list->kind);
        }
        if (fault) {
            glibc_report_damage(glibc, "a free list (%s) %s at the chunk at 0x%" PRIx64, list_name,
                                fault, previous ? previous : data);
            doubts_add_silent(glibc->doubts, DOUBT_BROKEN_FREE_LIST);
            return;
        }
        previous = data;
    }
}

static struct free_list tcache_bin(const struct glibc *glibc, const struct tcache_layout *layout,
                                   uint64_t tcache, uint64_t bin)
{
    uint64_t entries = tcache + layout->bin_count * layout->count_size;
    return (struct free_list){CACHE_TCACHE, bin, memory_word(glibc->memory, entries + 8 * bin)};
}

/* The layout of the tcache at ADDRESS, or NULL if it is some other block. */
static const struct tcache_layout *identify_tcache(const struct glibc *glibc, uint64_t address)
{
    const struct glibc_span *span;
    uint64_t size = chunk_size(glibc, address, &span);
    for (size_t i = 0; size && i < ARRAY_SIZE(tcache_layouts); i++) {
        const struct tcache_layout *layout = &tcache_layouts[i];
        uint64_t expected =
            align_up(layout->bin_count * (layout->count_size + 8) + 8, CHUNK_ALIGNMENT);
        /* malloc does not split off a remainder that is too small to be a chunk. */
        if (size != expected && size != expected + CHUNK_ALIGNMENT)
            continue;
        size_t valid = 0, invalid = 0;
        for (uint64_t bin = 0; bin < layout->bin_count; bin++) {
            struct free_list list = tcache_bin(glibc, layout, address, bin);
            if (list.first)
                ++*(is_member(glibc, &list, list.first) ? &valid : &invalid);
        }
        return valid > invalid ? layout : NULL;
    }
    return NULL;
}

/* One of libc's thread-locals points at the tcache. Which one varies by build, so try them all. */
static void mark_tcache(struct glibc *glibc, const struct thread_area *area)
{
    struct cursor cursor = {.snapshot = glibc->snapshot};
    struct range locals = stacks_variables(glibc->snapshot, area);
    for (uint64_t at, value; cursor_next_word(&cursor, &locals, &at, &value);) {
        const struct tcache_layout *layout = identify_tcache(glibc, value);
        if (!layout)
            continue;
        AUTO_FREE char *list_name = area->thread
                                        ? format_text("tcache of thread %d", area->thread->tid)
                                        : xstrdup("tcache of an exited thread");
        for (uint64_t bin = 0; bin < layout->bin_count; bin++) {
            struct free_list list = tcache_bin(glibc, layout, value, bin);
            mark_list(glibc, &list, list_name);
        }
        return;
    }
}

void glibc_mark_cached(struct glibc *glibc, const thread_area_list *threads)
{
    for (size_t i = 0; i < glibc->arenas.count && glibc->layout.fastbins && glibc->spans.count;
         i++) {
        /* A salvaged arena is known only by the address of its heap. */
        if (i && glibc->arenas.items[i] % MIN_PAGE_BYTES == 0)
            continue;
        AUTO_FREE char *list_name = format_text("fastbin of arena %zu", i);
        uint64_t bins = glibc->arenas.items[i] + glibc->layout.fastbins;
        for (uint64_t bin = 0; bin < ARENA_FASTBIN_COUNT; bin++)
            mark_list(
                glibc,
                &(struct free_list){CACHE_FASTBIN, bin, memory_word(glibc->memory, bins + 8 * bin)},
                list_name);
    }
    VECTOR_EACH (area, threads)
        mark_tcache(glibc, area);
    /* A cached mapped chunk is not a block. It counts as a mapping without an owner. */
    size_t kept = 0;
    VECTOR_EACH (mapped, &glibc->mapped)
        if (range_size(mapped->block))
            glibc->mapped.items[kept++] = *mapped;
    glibc->mapped.count = kept;
}
