/* Walks the spans in parallel, chunk by chunk. */
#include "base/parallel.h"
#include "base/progress.h"
#include "base/units.h"
#include "inspector/heap/glibc/glibc.h"

enum {
    FENCEPOST_SIZE = 16,
    /* A free chunk's header and four links, which malloc_trim keeps. */
    FREE_CHUNK_RECORD = 48,
    PREFETCH_DISTANCE = 2048,
};
#define PROGRESS_STEP (16 * MIB)

struct damage {
    struct range skipped; /* of size 0 if only the links of a free chunk are wrong */
    uint64_t block_before;
};

struct walk {
    struct glibc_span *span;
    struct cursor cursor, links;
    struct range mergeable; /* the latest adjacent free chunks, which malloc_trim would merge */
    range_list unwalked;
    VECTOR(struct damage) damage;
};

static uint64_t walk_limit(const struct glibc_span *span)
{
    return span->top ? span->top : span->range.end;
}

/* Whether a chunk at ADDRESS can have this header and leave room for the next header. */
static bool is_valid(const struct glibc_span *span, uint64_t address, uint64_t header)
{
    uint64_t size = align_down(header, CHUNK_ALIGNMENT);
    uint64_t allowed = CHUNK_PREVIOUS_USED | (span->arena ? CHUNK_NON_MAIN : 0);
    uint64_t room = (span->top ? span->top : span->range.end - CHUNK_HEADER) - address;
    return size >= CHUNK_MIN_SIZE && size <= room && !(header & CHUNK_FLAGS & ~allowed);
}

/* When the top chunk moves elsewhere, glibc ends the old part with fenceposts, too small to be
 * chunks. The main arena has two; a heap has one and an empty header. Returns their end, or 0. */
static uint64_t skip_fenceposts(struct cursor *cursor, const struct glibc_span *span,
                                uint64_t address)
{
    uint64_t header, at = address;
    if (span->arena)
        return !span->top && span->range.end - address <= CHUNK_MIN_SIZE + CHUNK_HEADER
                   ? span->range.end
                   : 0;
    while (at < walk_limit(span) && cursor_read_word(cursor, at + CHUNK_SIZE_FIELD, &header) &&
           (header & ~(uint64_t)CHUNK_PREVIOUS_USED) == FENCEPOST_SIZE)
        at += FENCEPOST_SIZE;
    return at - address >= UINT64_C(2) * FENCEPOST_SIZE ? at : 0;
}

uint64_t glibc_follow_chunks(struct cursor *cursor, const struct glibc_span *span, uint64_t address,
                             uint64_t limit)
{
    uint64_t previous_size = 0, header, footer;
    for (uint64_t count = 0; count < limit && address < walk_limit(span); count++) {
        if (!cursor_read_word(cursor, address + CHUNK_SIZE_FIELD, &header))
            return 0;
        if (count && !(header & CHUNK_PREVIOUS_USED) &&
            (!cursor_read_word(cursor, address, &footer) || footer != previous_size))
            return 0;
        /* Without its arena, a top chunk is known only by reaching the span's end. */
        if (count && !span->top && header == (span->range.end - address) + CHUNK_PREVIOUS_USED)
            return span->range.end;
        if (!is_valid(span, address, header))
            return count ? skip_fenceposts(cursor, span, address) : 0;
        previous_size = align_down(header, CHUNK_ALIGNMENT);
        address += previous_size;
    }
    return address;
}

uint64_t glibc_resynchronize(struct cursor *cursor, const struct glibc_span *span, uint64_t from)
{
    struct range rest = {from, walk_limit(span)};
    for (struct range part; cursor_next(cursor, &rest, &part);) {
        for (uint64_t at = part.start; at + CHUNK_HEADER <= part.end; at += CHUNK_ALIGNMENT) {
            struct cursor probe = *cursor;
            if (is_valid(span, at, load_word(cursor_at(cursor, at + CHUNK_SIZE_FIELD))) &&
                glibc_follow_chunks(&probe, span, at, CONVINCING_CHUNKS))
                return at;
        }
    }
    return walk_limit(span);
}

/* malloc_trim empties the fastbins, then drops the whole pages inside each free chunk. */
static void count_trimmable(struct walk *walk)
{
    uint64_t page = walk->cursor.snapshot->memory.page_bytes;
    struct range pages = {align_up(walk->mergeable.start + FREE_CHUNK_RECORD, page),
                          align_down(walk->mergeable.end, page)};
    if (pages.start < pages.end)
        walk->span->totals.trimmable_bytes += cursor_resident_bytes(&walk->cursor, pages);
    walk->mergeable = (struct range){0};
}

static void count_free(struct walk *walk, struct range chunk, bool mergeable)
{
    struct heap_totals *totals = &walk->span->totals;
    totals->free_blocks++;
    totals->free_bytes += range_size(chunk);
    totals->free_resident_bytes += cursor_resident_bytes(&walk->cursor, chunk);
    if (!mergeable)
        return;
    if (walk->mergeable.end != chunk.start) {
        count_trimmable(walk);
        walk->mergeable.start = chunk.start;
    }
    walk->mergeable.end = chunk.end;
}

/* Each bin is a circular doubly linked list, so a break or a cycle shows in a back link. */
bool glibc_is_in_bin(struct cursor *cursor, struct cursor *links, uint64_t chunk)
{
    enum { FORWARD = 16, BACKWARD = 24 };
    uint64_t forward, back;
    return cursor_read_word(cursor, chunk + FORWARD, &forward) && forward % 8 == 0 &&
           cursor_read_word(links, forward + BACKWARD, &back) && back == chunk;
}

static void take_chunk(struct walk *walk, struct range chunk, bool looks_used)
{
    struct glibc_span *span = walk->span;
    uint64_t granule = (chunk.start + CHUNK_HEADER - span->range.start) / CHUNK_ALIGNMENT;
    bool in_fastbin = bitmap_test(span->cached, granule + CACHE_FASTBIN);
    if (!looks_used) {
        if (!glibc_is_in_bin(&walk->cursor, &walk->links, chunk.start))
            VECTOR_PUSH(&walk->damage, (struct damage){{chunk.start, chunk.start}, 0});
        count_free(walk, chunk, true);
    } else if (in_fastbin || bitmap_test(span->cached, granule + CACHE_TCACHE)) {
        span->totals.cached_blocks++;
        span->totals.cached_bytes += range_size(chunk);
        count_free(walk, chunk, in_fastbin);
    } else {
        bitmap_set(span->starts, granule);
        span->last_chunk = chunk;
        span->totals.blocks++;
        span->totals.bytes += range_size(chunk) - 8;
    }
}

/* Skips what is not a chunk: fenceposts, memory from another caller of sbrk, or damage. */
static uint64_t skip(struct walk *walk, uint64_t address, uint64_t previous)
{
    uint64_t fenced = skip_fenceposts(&walk->cursor, walk->span, address);
    struct range skipped = {fenced ? fenced : address, 0};
    skipped.end =
        glibc_resynchronize(&walk->cursor, walk->span, fenced ? fenced : address + CHUNK_ALIGNMENT);
    /* A span begins with malloc's own records. If they are missing, a thread's pointer to them
     * must not hold what follows. */
    struct range unwalked = skipped;
    if (address == walk->span->range.start)
        unwalked.start = cursor_seek(&walk->cursor, skipped).start;
    if (range_size(unwalked))
        range_list_append(&walk->unwalked, unwalked);
    if (!fenced)
        VECTOR_PUSH(&walk->damage,
                    (struct damage){skipped, previous ? previous + CHUNK_HEADER : 0});
    return skipped.end;
}

/* The next header may be overwritten, so the footer must confirm that the chunk is free. */
static bool is_free(struct walk *walk, struct range chunk, uint64_t next_header)
{
    uint64_t footer;
    return !(next_header & CHUNK_PREVIOUS_USED) && chunk.end != walk->span->top &&
           cursor_read_word(&walk->cursor, chunk.end, &footer) && footer == range_size(chunk);
}

/* The fencepost before a heap's empty header can be as large as a chunk. */
static bool is_large_fencepost(const struct glibc_span *span, uint64_t address, uint64_t header)
{
    return span->arena && !span->top &&
           span->range.end - address <= CHUNK_MIN_SIZE + CHUNK_HEADER && !(header & CHUNK_NON_MAIN);
}

static void walk_chunks(struct walk *walk)
{
    const struct glibc_span *span = walk->span;
    uint64_t limit = walk_limit(span), reported = span->range.start, previous = 0, header = 0;
    cursor_read_word(&walk->cursor, span->range.start + CHUNK_SIZE_FIELD, &header);
    for (uint64_t address = span->range.start; address < limit;) {
        bool valid = is_valid(span, address, header);
        uint64_t next = valid ? address + align_down(header, CHUNK_ALIGNMENT) : 0;
        if (address == span->unfinished.start) {
            count_free(walk, span->unfinished, true);
            next = span->unfinished.end;
            valid = false;
        } else if (!valid || is_large_fencepost(span, address, header)) {
            next = skip(walk, address, previous);
            valid = false;
        }
        if (next >= span->range.end ||
            !cursor_read_word(&walk->cursor, next + CHUNK_SIZE_FIELD, &header))
            header = CHUNK_PREVIOUS_USED;
        if (range_contains(walk->cursor.extent.range, next + PREFETCH_DISTANCE))
            __builtin_prefetch(cursor_at(&walk->cursor, next + PREFETCH_DISTANCE));
        if (valid)
            take_chunk(walk, (struct range){address, next},
                       !is_free(walk, (struct range){address, next}, header));
        previous = valid ? address : 0;
        address = next;
        if (address - reported >= PROGRESS_STEP) {
            if (!progress_advance(address - reported))
                return;
            reported = address;
        }
    }
}

static void walk_span(void *context, size_t index)
{
    struct walk *walk = (struct walk *)context + index;
    struct glibc_span *span = walk->span;
    const struct snapshot *snapshot = walk->cursor.snapshot;
    walk_chunks(walk);
    /* malloc_trim shrinks only the main arena's top chunk, with the free chunks next to it. */
    if (span->arena && walk->mergeable.end == span->top)
        walk->mergeable = (struct range){0};
    if (span->top)
        count_free(walk, (struct range){span->top, span->range.end}, span->arena == 0);
    count_trimmable(walk);
    /* A heap that has shrunk can keep pages beyond its end. */
    span->totals.free_resident_bytes +=
        snapshot_resident_bytes(snapshot, (struct range){span->range.end, span->region.end});
    span->totals.system_bytes = span->range.end - span->region.start;
    span->totals.resident_bytes = snapshot_resident_bytes(snapshot, span->region);
}

static void report(struct glibc *glibc, const struct walk *walk, const struct damage *damage)
{
    uint64_t chunk = damage->skipped.start;
    /* A thread in malloc is most often changing links, and no total depends on them. */
    if (!range_size(damage->skipped) && glibc->may_be_changing)
        return;
    if (!range_size(damage->skipped)) {
        glibc_report_damage(
            glibc,
            "a free list (bin of arena %u) is broken or has a cycle at the chunk at 0x%" PRIx64,
            walk->span->arena, chunk + CHUNK_HEADER);
        return;
    }
    AUTO_FREE char *before =
        damage->block_before
            ? format_text(", just past the block at 0x%" PRIx64, damage->block_before)
            : xstrdup("");
    glibc_report_damage(glibc,
                        "the chunk header at 0x%" PRIx64 " is overwritten with 0x%" PRIx64
                        "%s. The next %s of the heap is not counted",
                        chunk + CHUNK_SIZE_FIELD,
                        memory_word(glibc->memory, chunk + CHUNK_SIZE_FIELD), before,
                        units_size(range_size(damage->skipped)).text);
}

struct error *glibc_walk(struct glibc *glibc)
{
    AUTO_FREE struct walk *walks = xcalloc(glibc->spans.count, sizeof *walks);
    uint64_t total = 0;
    for (size_t i = 0; i < glibc->spans.count; i++) {
        struct cursor cursor = {.snapshot = glibc->snapshot};
        walks[i] = (struct walk){&glibc->spans.items[i], cursor, .links = cursor};
        total += range_size(walks[i].span->range);
    }
    progress_begin("Walking the heap", total);
    parallel_for(glibc->spans.count, walk_span, walks);
    for (struct walk *walk = walks; walk < walks + glibc->spans.count; walk++) {
        VECTOR_EACH (range, &walk->unwalked)
            VECTOR_PUSH(&glibc->heap->unwalked, *range);
        VECTOR_EACH (damage, &walk->damage)
            report(glibc, walk, damage);
        VECTOR_DEINIT(&walk->unwalked);
        VECTOR_DEINIT(&walk->damage);
    }
    return progress_end();
}
