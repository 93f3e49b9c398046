/* Finds the memory that glibc gets from mmap and keeps no list of. */
#include "base/units.h"
#include "inspector/heap/glibc/glibc.h"

/* From 2.43, the lowest bit of a mapped chunk's offset says that it is in huge pages. */
enum { OFFSET_HUGE_FLAG = 1 };
#define MAX_MOVED_ALIGNMENT (2 * MIB)

/* Reads a mapped chunk that is LEAD bytes into a mapping at BASE. The mapping must end by LIMIT. */
static bool read_chunk(struct cursor *cursor, uint64_t base, uint64_t lead, uint64_t limit,
                       struct glibc_mapped *out)
{
    uint64_t chunk = base + lead, offset, size;
    if (!cursor_read_word(cursor, chunk + CHUNK_SIZE_FIELD, &size) ||
        (size & CHUNK_FLAGS) != CHUNK_IS_MAPPED || !cursor_read_word(cursor, chunk, &offset) ||
        (offset & ~(uint64_t)OFFSET_HUGE_FLAG) != lead || size > limit - chunk + CHUNK_FLAGS)
        return false;
    /* From 2.43 the size leaves out the mapping's last 16 bytes, and half of those are usable. */
    uint64_t end = chunk + size - CHUNK_IS_MAPPED, page = cursor->snapshot->memory.page_bytes;
    bool short_form = (end + CHUNK_HEADER) % page == 0;
    *out = (struct glibc_mapped){{base, align_up(end, page)},
                                 {chunk + CHUNK_HEADER, end + (short_form ? 8 : 0)}};
    return (short_form || end % page == 0) && size > CHUNK_MIN_SIZE && out->region.end <= limit;
}

static bool find_chunk(struct cursor *cursor, uint64_t base, uint64_t limit,
                       struct glibc_mapped *out)
{
    uint64_t first_size = load_word(cursor_at(cursor, base + CHUNK_SIZE_FIELD));
    if ((first_size & CHUNK_FLAGS) != CHUNK_IS_MAPPED ||
        load_word(cursor_at(cursor, base)) > OFFSET_HUGE_FLAG)
        return false;
    /* memalign leaves the first header unchanged, and writes the real header further in. */
    uint64_t size = MIN(first_size, limit - base);
    for (uint64_t alignment = 32; alignment < size; alignment *= 2) {
        uint64_t lead = align_up(base + CHUNK_HEADER, alignment) - CHUNK_HEADER - base;
        if (read_chunk(cursor, base, lead, limit, out) ||
            (lead < CHUNK_MIN_SIZE && read_chunk(cursor, base, lead + alignment, limit, out)))
            return true;
    }
    /* realloc may have moved the chunk since, which preserves only its offset within a page. */
    uint64_t page = cursor->snapshot->memory.page_bytes;
    for (uint64_t data = page; data < MIN(size, MAX_MOVED_ALIGNMENT + 1); data += page)
        if (read_chunk(cursor, base, data - CHUNK_HEADER, limit, out))
            return true;
    return read_chunk(cursor, base, 0, limit, out);
}

/* A part of the main arena that came from mmap: chunks from a page's start to a page's end. */
static bool find_scattered(const struct glibc *glibc, struct cursor *cursor, struct range gap,
                           struct glibc_span *out)
{
    uint64_t top = memory_word(glibc->memory, glibc->arenas.items[0] + glibc->layout.top);
    *out = (struct glibc_span){.range = gap, .top = range_contains(gap, top) ? top : 0};
    if (load_word(cursor_at(cursor, gap.start)) ||
        (load_word(cursor_at(cursor, gap.start + CHUNK_SIZE_FIELD)) & CHUNK_FLAGS) !=
            CHUNK_PREVIOUS_USED)
        return false;
    uint64_t end = glibc_follow_chunks(cursor, out, gap.start, UINT64_MAX);
    if (end && end == out->top)
        end += align_down(memory_word(glibc->memory, top + CHUNK_SIZE_FIELD), CHUNK_ALIGNMENT);
    else
        out->top = 0;
    out->region = out->range = (struct range){gap.start, end};
    return end > gap.start && end % glibc->page_bytes == 0 && end <= gap.end;
}

/* Other data can look like a header, as two small numbers on a stack do. A real chunk spans several
 * mappings only if the program has split it, and glibc has counted it by then. */
static bool is_plausible(const struct glibc *glibc, struct range region, uint64_t counted_bytes)
{
    return range_size(region) <= counted_bytes ||
           region.end <= RANGE_FIND(&glibc->snapshot->mappings, region.start)->range.end;
}

static void search(struct glibc *glibc, struct range gap, uint64_t counted_bytes)
{
    struct cursor cursor = {.snapshot = glibc->snapshot};
    gap.start = align_up(gap.start, glibc->page_bytes);
    for (struct range part; cursor_next(&cursor, &gap, &part);) {
        struct glibc_mapped mapped;
        struct glibc_span span;
        /* The checks move the cursor, so each gets a copy. */
        for (uint64_t page = part.start; page + CHUNK_HEADER <= part.end;) {
            struct cursor probe = cursor, second_probe = cursor;
            if (find_chunk(&probe, page, gap.end, &mapped) &&
                is_plausible(glibc, mapped.region, counted_bytes)) {
                VECTOR_PUSH(&glibc->mapped, mapped);
                page = mapped.region.end;
            } else if (glibc->main_is_scattered &&
                       find_scattered(glibc, &second_probe, (struct range){page, gap.end}, &span)) {
                VECTOR_PUSH(&glibc->spans, span);
                page = span.range.end;
            } else {
                page += glibc->page_bytes;
            }
            gap.start = MAX(gap.start, page);
        }
    }
}

/* In struct malloc_par, the counts of mapped chunks lie at a fixed distance before sbrk_base, the
 * start of the main arena. Returns the count if FIELD is sbrk_base, and otherwise -1. */
static int read_count(const struct glibc *glibc, uint64_t field)
{
    /* For 2.24 and later; for 2.35, which pads the counts; and for before 2.24. */
    static const uint64_t distances[] = {32, 36, 40};
    struct {
        int32_t now, limit, highest, has_fixed_threshold;
    } counts;
    for (size_t i = 0; i < ARRAY_SIZE(distances); i++)
        if (memory_read(glibc->memory, field - distances[i], sizeof counts, &counts) &&
            counts.now >= 0 && counts.now <= counts.highest && counts.highest <= counts.limit &&
            counts.limit > 0 && (uint32_t)counts.has_fixed_threshold <= 1)
            return counts.now;
    return -1;
}

struct mapped_totals {
    int count;      /* -1 if it is not known */
    uint64_t bytes; /* UINT64_MAX if it is not known */
};

static struct mapped_totals read_totals(const struct glibc *glibc)
{
    /* Before 2.24, this field has the highest sum so far, which is a limit too. */
    enum { BYTES_DISTANCE = 16 };
    struct mapped_totals unknown = {-1, UINT64_MAX};
    if (glibc->main_is_scattered || !glibc->libc)
        return unknown;
    uint64_t base = 0;
    VECTOR_EACH (span, &glibc->spans)
        base = span->arena == 0 ? span->range.start : base;
    VECTOR_EACH (segment, &glibc->libc->segments) {
        struct range data = module_segment_data(segment);
        struct cursor cursor = {.snapshot = glibc->snapshot};
        for (uint64_t at, value; base && cursor_next_word(&cursor, &data, &at, &value);) {
            int count =
                base - value < CHUNK_ALIGNMENT && !range_contains(glibc->main_arena_range, at)
                    ? read_count(glibc, at)
                    : -1;
            if (count >= 0)
                return (struct mapped_totals){count,
                                              memory_word(glibc->memory, at - BYTES_DISTANCE)};
        }
    }
    return unknown;
}

void glibc_find_mapped(struct glibc *glibc)
{
    range_list anonymous = {0}, taken = {0}, gaps = {0};
    VECTOR_EACH (mapping, &glibc->snapshot->mappings)
        if (mapping->type == MAPPING_ANONYMOUS)
            range_list_append(&anonymous, mapping->range);
    VECTOR_EACH (span, &glibc->spans)
        VECTOR_PUSH(&taken, span->region);
    VECTOR_EACH (part, &glibc->snapshot->modules.parts)
        VECTOR_PUSH(&taken, part->pages);
    VECTOR_EACH (range, glibc->foreign)
        VECTOR_PUSH(&taken, *range);
    /* Stacks are searched too, because a program may allocate a stack with malloc. */
    range_list_normalize(&taken);
    VECTOR_EACH (range, &anonymous)
        range_subtract(*range, &taken, &gaps);
    struct mapped_totals totals = read_totals(glibc);
    VECTOR_EACH (gap, &gaps)
        search(glibc, *gap, totals.bytes);
    VECTOR_DEINIT(&anonymous);
    VECTOR_DEINIT(&taken);
    VECTOR_DEINIT(&gaps);

    if (totals.count > (int)glibc->mapped.count)
        glibc_report_damage(glibc, "glibc counts %s, but only %s have a valid header",
                            units_of((uint64_t)totals.count, "mapped chunk").text,
                            units_count(glibc->mapped.count).text);
    if (!glibc->main_is_scattered)
        return;
    uint64_t found = 0;
    VECTOR_EACH (span, &glibc->spans)
        found += span->arena == 0 ? range_size(span->range) : 0;
    if (found + glibc->page_bytes < glibc->main_system_bytes) {
        glibc_report_damage(glibc, "the main arena should have %s, but only %s of it was found",
                            units_size(glibc->main_system_bytes).text, units_size(found).text);
        doubts_add_silent(glibc->doubts, DOUBT_BROKEN_FREE_LIST);
    }
}
