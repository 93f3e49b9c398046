/* Finds the main arena by its layout, and from there all other arenas and their heaps. */
#include "base/map.h"
#include "inspector/heap/glibc/glibc.h"

static const struct arena_layout layouts[] = {
    {.fastbins = 16, .top = 96}, /* 2.27 to 2.42 */
    {.top = 8},                  /* 2.43 has no fastbins */
    {.fastbins = 8, .top = 88},  /* before have_fastchunks */
};

enum {
    ARENA_FLAGS = 4,
    ARENA_SCATTERED_FLAG = 2,
    TOP_TO_BINS = 16,
    TOP_TO_NEXT = TOP_TO_BINS + 16 * ARENA_BIN_COUNT + 16,
};

/* How far into a mapping the main arena is looked for, if it is not in libc's .data. */
#define MAX_ARENA_OFFSET (256 * KIB)

/* Each heap of a thread arena begins with a heap_info: 32 bytes, or 48 since glibc 2.35. */
enum { HEAP_ARENA = 0, HEAP_PREVIOUS = 8, HEAP_SIZE = 16, HEAP_MAPPED_SIZE = 24 };

static uint64_t word(const struct glibc *glibc, uint64_t address)
{
    return memory_word(glibc->memory, address);
}

static uint64_t next_arena(const struct glibc *glibc, uint64_t arena)
{
    return word(glibc, arena + glibc->layout.top + TOP_TO_NEXT);
}

/* The address of system_mem. max_system_mem follows it, and is the arena's last field. */
static uint64_t system_field(const struct glibc *glibc, uint64_t arena)
{
    return arena + glibc->layout.top + TOP_TO_NEXT + glibc->layout.system;
}

/* Whether this may be a thread arena that is not in the snapshot, as when it is in swap. */
static bool is_missing_arena(const struct glibc *glibc, uint64_t arena)
{
    const struct extent *extent = RANGE_FIND(&glibc->snapshot->extents, arena);
    return (arena % HEAP_MAX_SIZE == 32 || arena % HEAP_MAX_SIZE == 48) && extent && !extent->bytes;
}

/* A thread arena follows the heap_info of its first heap, which points back at the arena. */
static bool is_thread_arena(const struct glibc *glibc, uint64_t arena)
{
    uint64_t offset = arena % MIN_PAGE_BYTES;
    return (offset == 32 || offset == 48) &&
           (word(glibc, arena - offset + HEAP_ARENA) == arena || is_missing_arena(glibc, arena));
}

/* An empty bin points at itself as if it were a chunk. The last bin is always empty. */
static bool has_bins(const struct glibc *glibc, uint64_t arena)
{
    uint64_t last = arena + glibc->layout.top + TOP_TO_BINS + 16 * (ARENA_BIN_COUNT - UINT64_C(1));
    return word(glibc, last) == last - CHUNK_HEADER && word(glibc, last + 8) == last - CHUNK_HEADER;
}

static bool is_zero(const struct glibc *glibc, struct range range)
{
    uint64_t value;
    for (uint64_t at = range.start; at < range.end; at += sizeof value)
        if (!memory_read_word(glibc->memory, at, &value) || value)
            return false;
    return true;
}

/* The layouts differ only in the fields before `top`. With the right layout, the circular list of
 * arenas returns to MAIN_ARENA. If it breaks later on, it still reaches a second thread arena. */
static bool has_ring(const struct glibc *glibc, uint64_t main_arena)
{
    uint64_t first = next_arena(glibc, main_arena), second = next_arena(glibc, first);
    return first == main_arena || (is_thread_arena(glibc, first) && has_bins(glibc, first) &&
                                   (second == main_arena || is_thread_arena(glibc, second)));
}

/* Tries the word at FIELD as the main arena's `next`. */
static enum arena_search try_field(struct glibc *glibc, uint64_t field, uint64_t next,
                                   uint64_t *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        glibc->layout = layouts[i];
        *out = field - TOP_TO_NEXT - glibc->layout.top;
        if (next == *out && is_zero(glibc, (struct range){*out, field}))
            return ARENA_UNUSED;
        if (has_bins(glibc, *out) && has_ring(glibc, *out))
            return ARENA_FOUND;
    }
    /* The list may end early, at a missing arena. The fields before `top` are then unknown. */
    glibc->layout.fastbins = 0;
    glibc->layout.top = layouts[0].top;
    *out = field - TOP_TO_NEXT - glibc->layout.top;
    for (size_t i = 0; i < ARRAY_SIZE(layouts) && has_bins(glibc, *out); i++)
        if (is_missing_arena(glibc, next) ||
            (is_thread_arena(glibc, next) &&
             is_missing_arena(glibc, word(glibc, next + layouts[i].top + TOP_TO_NEXT))))
            return ARENA_FOUND;
    return ARENA_NOT_FOUND;
}

/* Improves on BEST if DATA has the main arena. */
static enum arena_search search_range(struct glibc *glibc, struct range data,
                                      enum arena_search best, uint64_t *out)
{
    struct cursor cursor = {.snapshot = glibc->snapshot};
    for (uint64_t at, next, arena;
         best != ARENA_FOUND && cursor_next_word(&cursor, &data, &at, &next);) {
        if (at - next > MIN_PAGE_BYTES && !is_thread_arena(glibc, next))
            continue;
        enum arena_search search = try_field(glibc, at, next, &arena);
        if (search < best && !is_thread_arena(glibc, arena)) {
            *out = arena;
            best = search;
        }
    }
    return best;
}

static enum arena_search find_main_arena(struct glibc *glibc, uint64_t *out)
{
    const struct module *libc = glibc->libc;
    enum arena_search best = ARENA_NOT_FOUND;
    for (size_t i = 0; libc && i < libc->segments.count; i++)
        best = search_range(glibc, module_segment_data(&libc->segments.items[i]), best, out);
    if (best != ARENA_NOT_FOUND)
        return best;
    /* In glibc 2.12 the arena is in .bss. And a core may not tell where libc is. */
    bool is_placed = libc && (glibc->snapshot->source == SOURCE_PROCESS || !libc->is_executable) &&
                     libc->header_in_memory;
    VECTOR_EACH (mapping, &glibc->snapshot->mappings) {
        struct range data =
            is_placed ? range_intersect(mapping->range, libc->range) : mapping->range;
        data.end = MIN(data.end, data.start + MAX_ARENA_OFFSET);
        if (mapping->writable && search_range(glibc, data, best, out) == ARENA_FOUND)
            return ARENA_FOUND;
    }
    return ARENA_NOT_FOUND;
}

/* Two fields may lie between `next` and system_mem, depending on the version and its backports.
 * next_free is 0 or an arena, and attached_threads is far smaller than system_mem. */
static uint64_t find_system_offset(const struct glibc *glibc, uint64_t main_arena)
{
    uint64_t next = main_arena + glibc->layout.top + TOP_TO_NEXT, first = word(glibc, next + 8);
    if (first && first % MIN_PAGE_BYTES == 0 && first <= word(glibc, next + 16))
        return 8;
    return word(glibc, next + 16) < 64 * KIB ? 24 : 16;
}

/* The contiguous anonymous memory around ADDRESS. mprotect may have split it into mappings. */
static struct range anonymous_around(const struct glibc *glibc, uint64_t address)
{
    const mapping_list *mappings = &glibc->snapshot->mappings;
    const struct mapping *first = RANGE_FIND(mappings, address), *last = first;
    if (!first || first->type == MAPPING_SPECIAL)
        return (struct range){0};
    while (first > mappings->items && first[-1].range.end == first->range.start &&
           first[-1].type == first->type)
        first--;
    while (last + 1 < mappings->items + mappings->count && last[1].range.start == last->range.end &&
           last[1].type == last->type)
        last++;
    return (struct range){first->range.start, last->range.end};
}

static struct range brk_area(const struct glibc *glibc)
{
    struct range area = {0};
    VECTOR_EACH (mapping, &glibc->snapshot->mappings)
        if (strcmp(mapping->path, "[heap]") == 0)
            area =
                (struct range){area.start ? area.start : mapping->range.start, mapping->range.end};
    /* Without address randomization, the same mapping begins with the program's .bss. */
    const struct module *module = module_at(&glibc->snapshot->modules, area.start);
    return module ? range_intersect(area, (struct range){module->range.end, UINT64_MAX}) : area;
}

static void add_span(struct glibc *glibc, struct glibc_span span)
{
    span.range.end = align_down(span.range.end, CHUNK_ALIGNMENT);
    if (span.range.start + CHUNK_MIN_SIZE <= span.range.end)
        VECTOR_PUSH(&glibc->spans, span);
}

static void add_main_span(struct glibc *glibc, uint64_t arena)
{
    uint64_t top = word(glibc, arena + glibc->layout.top);
    /* Until the arena first gets memory, its top is the unsorted bin. */
    if (top == arena + glibc->layout.top)
        return;
    struct cursor cursor = {.snapshot = glibc->snapshot};
    struct range brk = brk_area(glibc), around = anonymous_around(glibc, top);
    uint64_t end = top + align_down(word(glibc, top + CHUNK_SIZE_FIELD), CHUNK_ALIGNMENT);
    /* A core does not name the brk area. */
    if (!range_size(brk) && !glibc->main_is_scattered)
        brk = around;
    /* A thread that is splitting the top chunk may have moved `top` but not yet written its
     * size. */
    if (end <= top || end > around.end || end % glibc->page_bytes)
        end = range_contains(brk, top) ? brk.end : end;
    struct glibc_span span = {
        .range = {align_up(end - glibc->main_system_bytes, CHUNK_ALIGNMENT), end}, .top = top};
    if (!glibc->main_is_scattered && end <= around.end && span.range.start >= around.start &&
        range_contains(span.range, top) && top % CHUNK_ALIGNMENT == 0) {
        span.region = span.range;
        add_span(glibc, span);
        return;
    }
    if (!glibc->main_is_scattered)
        glibc_report_damage(
            glibc, "the main arena's top chunk at 0x%" PRIx64 " does not match the arena's size",
            top);
    span = (struct glibc_span){
        .range = brk, .top = range_contains(brk, top) && top % CHUNK_ALIGNMENT == 0 ? top : 0};
    span.range.start = glibc_resynchronize(&cursor, &span, brk.start);
    span.region = span.range;
    add_span(glibc, span);
}

/* Heaps are aligned to their maximum size: 64 MiB, or four huge pages if those are enabled. */
static uint64_t heap_of_top(const struct glibc *glibc, uint64_t arena, uint64_t top)
{
    static const uint64_t alignments[] = {HEAP_MAX_SIZE, 8 * MIB, 4 * GIB};
    for (size_t i = 0; i < ARRAY_SIZE(alignments); i++) {
        uint64_t heap = align_down(top, alignments[i]);
        if (word(glibc, heap + HEAP_ARENA) == arena && top - heap < word(glibc, heap + HEAP_SIZE))
            return heap;
    }
    return 0;
}

static void add_thread_spans(struct glibc *glibc, uint32_t index, struct map *seen)
{
    uint64_t arena = glibc->arenas.items[index], record_size = arena % MIN_PAGE_BYTES;
    uint64_t top = word(glibc, arena + glibc->layout.top), found = 0, first = arena - record_size;
    uint64_t heap = top % CHUNK_ALIGNMENT ? 0 : heap_of_top(glibc, arena, top);
    if (!heap) {
        glibc_report_damage(glibc, "arena %u's top chunk at 0x%" PRIx64 " is outside its heaps",
                            index, top);
        heap = first;
        top = 0;
    }
    for (; heap; heap = word(glibc, heap + HEAP_PREVIOUS), top = 0) {
        uint64_t size = word(glibc, heap + HEAP_SIZE), limit = anonymous_around(glibc, heap).end;
        if (heap % glibc->page_bytes || word(glibc, heap + HEAP_ARENA) != arena ||
            size % glibc->page_bytes || limit <= heap || size > limit - heap ||
            map_get(seen, heap) != MAP_ABSENT) {
            glibc_report_damage(glibc,
                                "the header of arena %u's heap at 0x%" PRIx64 " is overwritten",
                                index, heap);
            doubts_add_silent(glibc->doubts, DOUBT_BROKEN_FREE_LIST);
            return;
        }
        map_put(seen, heap, 0);
        found += size;
        uint64_t start = heap == first ? align_up(system_field(glibc, arena) + 16, CHUNK_ALIGNMENT)
                                       : heap + record_size;
        /* Include the heap's reserved address space, if it is still recognizable. */
        uint64_t end = MIN(heap + MAX(size, word(glibc, heap + HEAP_MAPPED_SIZE)), limit);
        const struct mapping *rest = RANGE_FIND(&glibc->snapshot->mappings, end);
        if (rest && !rest->writable && rest->type == MAPPING_ANONYMOUS &&
            heap % HEAP_MAX_SIZE == 0 && end - heap < HEAP_MAX_SIZE)
            end = MIN(rest->range.end, heap + HEAP_MAX_SIZE);
        add_span(glibc, (struct glibc_span){.range = {start, heap + size},
                                            .region = {heap, MAX(end, heap + size)},
                                            .arena = index,
                                            .top = top >= start ? top : 0});
    }
    uint64_t counted = word(glibc, system_field(glibc, arena));
    if (found != counted)
        glibc_report_damage(glibc,
                            "arena %u counts %" PRIu64 " bytes, but its heaps add up to %" PRIu64,
                            index, counted, found);
}

enum arena_search glibc_find_arenas(struct glibc *glibc)
{
    uint64_t main_arena = 0;
    enum arena_search search = find_main_arena(glibc, &main_arena);
    if (search == ARENA_NOT_FOUND)
        return search;
    VECTOR_PUSH(&glibc->arenas, main_arena);
    if (search == ARENA_UNUSED)
        return search;

    glibc->layout.system = find_system_offset(glibc, main_arena);
    glibc->main_arena_range = (struct range){main_arena, system_field(glibc, main_arena) + 16};
    glibc->main_system_bytes = word(glibc, system_field(glibc, main_arena));
    glibc->main_is_scattered = word(glibc, main_arena) >> (8 * ARENA_FLAGS) & ARENA_SCATTERED_FLAG;
    add_main_span(glibc, main_arena);

    CLEANUP(map_deinit) struct map seen = {0};
    range_list ring = {0};
    uint64_t arena = next_arena(glibc, main_arena);
    for (; is_thread_arena(glibc, arena) && map_get(&seen, arena) == MAP_ABSENT;
         arena = next_arena(glibc, arena)) {
        map_put(&seen, arena, 0);
        VECTOR_PUSH(&ring, (struct range){arena, arena});
    }
    if (arena != main_arena) {
        glibc_report_damage(glibc, "the list of arenas breaks at 0x%" PRIx64, arena);
        doubts_add_silent(glibc->doubts, DOUBT_BROKEN_FREE_LIST);
    }
    /* The list has the newest arena first. Numbering by age keeps each arena's number stable. */
    while (ring.count) {
        VECTOR_PUSH(&glibc->arenas, ring.items[--ring.count].start);
        add_thread_spans(glibc, (uint32_t)glibc->arenas.count - 1, &seen);
    }
    VECTOR_DEINIT(&ring);
    return search;
}
