/* Reads mimalloc 3: the map from each slice to its page's record, and the arenas. */
#include "inspector/heap/mimalloc/mimalloc.h"

/* The map is a table of submaps, each with a word for each slice. */
#define SUBMAP_BYTES (64 * KIB)
#define SUBMAP_SPAN (SUBMAP_BYTES / 8 * MIMALLOC_SLICE)

/* Where some memory came from, which is mi_memid_t. */
struct origin {
    uint64_t base; /* of the arena, or of the mapping */
    union {
        struct {
            uint32_t slice, slice_count;
        };
        uint64_t size; /* of the mapping */
    };
    enum { ORIGIN_FIRST_OS = 4, ORIGIN_ARENA = 7 } kind;
};

/* Secure and debug builds have two keys before the origin, so that it is not found in them. */
struct record {
    uint64_t thread, free;
    uint16_t used, capacity, reserved, flags;
    uint64_t local_free, remote_free, block_bytes;
    uint64_t first_block; /* from 3.4, its low half has the distance from the record, in words */
    uint64_t rest[8];
};

struct arena {
    struct range range;
    uint64_t header_bytes, free_bits;
};

struct walk {
    struct mimalloc *mimalloc;
    number_list maps;
    VECTOR(struct arena) arenas;
    range_list taken; /* by pages, damaged or not */
};

static bool read_page_as(const struct mimalloc *mimalloc, uint64_t address,
                         const struct record *record, bool is_relative, struct mimalloc_page *page)
{
    struct origin origin;
    memcpy(&origin, &record->rest[is_relative ? 4 : 5], sizeof origin);
    uint64_t first =
        is_relative ? address + 8 * (record->first_block & UINT32_MAX) : record->first_block;
    uint64_t start = origin.base + origin.slice * MIMALLOC_SLICE;
    struct range range = {start, start + origin.slice_count * MIMALLOC_SLICE};
    if (origin.kind < ORIGIN_FIRST_OS || origin.kind > ORIGIN_ARENA || origin.base % MIN_PAGE_BYTES)
        return false;
    if (origin.kind != ORIGIN_ARENA)
        range = (struct range){origin.base, origin.base + origin.size};
    *page = (struct mimalloc_page){range,
                                   first,
                                   record->block_bytes,
                                   record->reserved,
                                   record->capacity,
                                   record->used,
                                   record->free,
                                   record->local_free,
                                   record->remote_free & ~MIMALLOC_REMOTE_FLAGS};
    return mimalloc_is_mapped(mimalloc, range) && mimalloc_page_is_valid(page);
}

static bool read_page(const struct mimalloc *mimalloc, uint64_t address, struct mimalloc_page *page)
{
    struct record record;
    return memory_read(&mimalloc->slabs.snapshot->memory, address, sizeof record, &record) &&
           (read_page_as(mimalloc, address, &record, false, page) ||
            read_page_as(mimalloc, address, &record, true, page));
}

struct census {
    VECTOR(struct mimalloc_page) pages;
    range_list submaps;
    range_list invalid; /* the slices whose record makes no sense */
    uint64_t invalid_records, last_valid, last_invalid, covered;
};

static void list_submap(const struct mimalloc *mimalloc, uint64_t submap, uint64_t base,
                        struct census *census)
{
    struct cursor cursor = {.snapshot = mimalloc->slabs.snapshot};
    struct range rest = {submap, submap + SUBMAP_BYTES};
    for (uint64_t at, record; cursor_next_word(&cursor, &rest, &at, &record);) {
        uint64_t start = base + (at - submap) / 8 * MIMALLOC_SLICE;
        struct range slice = {start, start + MIMALLOC_SLICE};
        struct mimalloc_page page;
        /* A page that is aligned to more than a slice can have one entry too many. */
        if (!record || start < census->covered || record == census->last_valid)
            continue;
        if (read_page(mimalloc, record, &page) && range_contains(page.range, start) &&
            page.range.start >= census->covered) {
            VECTOR_PUSH(&census->pages, page);
            census->covered = page.range.end;
            census->last_valid = record;
        } else if (base && mimalloc_is_mapped(mimalloc, slice)) {
            range_list_append(&census->invalid, slice);
            census->invalid_records += record != census->last_invalid;
            census->last_invalid = record;
            census->covered = slice.end;
        }
    }
}

/* The table's first word points at the first submap, which follows the table. */
static uint64_t table_bytes(const struct mimalloc *mimalloc, uint64_t map)
{
    uint64_t size = mimalloc_word(mimalloc, map) - map;
    return (size == 2 * MIB || size == 4 * MIB) &&
                   mimalloc_is_mapped(mimalloc, (struct range){map, map + size + MIN_PAGE_BYTES})
               ? size
               : 0;
}

/* Adds nothing, and fails, unless most records are valid. */
static bool add_map(struct walk *walk, uint64_t map)
{
    struct mimalloc *mimalloc = walk->mimalloc;
    struct census census = {0};
    struct cursor cursor = {.snapshot = mimalloc->slabs.snapshot};
    /* In 3.0, the first submap is only a page long, and other memory follows it. */
    struct range rest = {map + 8, map + table_bytes(mimalloc, map)};
    VECTOR_PUSH(&census.submaps, (struct range){map, rest.end + MIN_PAGE_BYTES});
    list_submap(mimalloc, rest.end, 0, &census);
    for (uint64_t at, submap; cursor_next_word(&cursor, &rest, &at, &submap);) {
        struct range range = {submap, submap + SUBMAP_BYTES};
        uint64_t base = (at - map) / 8 * SUBMAP_SPAN;
        if (submap % MIN_PAGE_BYTES || !mimalloc_is_mapped(mimalloc, range)) {
            census.invalid_records += submap != 0;
            continue;
        }
        VECTOR_PUSH(&census.submaps, range);
        if (RANGE_OVERLAPS(&cursor.snapshot->mappings, ((struct range){base, base + SUBMAP_SPAN})))
            list_submap(mimalloc, submap, base, &census);
    }
    /* A map without pages is too simple a shape to go by alone. */
    bool is_valid = census.invalid_records ? census.pages.count > census.invalid_records
                                           : census.pages.count || walk->arenas.count;
    if (is_valid) {
        VECTOR_EACH (range, &census.submaps)
            slabs_add(&mimalloc->slabs, (struct slab){*range, .kind = SLAB_METADATA});
        VECTOR_EACH (page, &census.pages) {
            mimalloc_add_page(mimalloc, page);
            VECTOR_PUSH(&walk->taken, page->range);
        }
        VECTOR_EACH (range, &census.invalid) {
            mimalloc_add_damaged(mimalloc, *range);
            VECTOR_PUSH(&walk->taken, *range);
        }
    }
    VECTOR_DEINIT(&census.pages);
    VECTOR_DEINIT(&census.submaps);
    VECTOR_DEINIT(&census.invalid);
    return is_valid;
}

/* An arena begins with its header, which points back at the list of arenas that has LISTED_AT. */
static bool read_arena(const struct mimalloc *mimalloc, uint64_t start, uint64_t listed_at,
                       struct arena *out)
{
    enum { OWNER = 3, LIST_BYTES = 4096, CHUNK_SLICES = 512, MAX_SLICES = 1 << 18, WORDS = 16 };
    uint64_t words[WORDS];
    if (!memory_read(&mimalloc->slabs.snapshot->memory, start, sizeof words, words) ||
        listed_at - words[OWNER] >= LIST_BYTES)
        return false;
    /* From 3.2, the arena's number comes before its counts. */
    const uint64_t *at = words + OWNER + (words[OWNER + 1] < CHUNK_SLICES ? 2 : 1);
    uint64_t slices = at[0], header_slices = at[1];
    if (slices % CHUNK_SLICES || slices > MAX_SLICES || header_slices >= slices)
        return false;
    *out = (struct arena){{start, start + slices * MIMALLOC_SLICE},
                          .header_bytes = header_slices * MIMALLOC_SLICE};
    /* The first bitmap has the free slices. Its bits end where the second bitmap begins. */
    for (; at < words + WORDS - 1 && !out->free_bits; at++)
        if (at[0] > start && at[0] < at[1] && at[1] - start < out->header_bytes &&
            mimalloc_word(mimalloc, at[0]) == slices / CHUNK_SLICES)
            out->free_bits = at[1] - slices / 8;
    return out->free_bits && mimalloc_is_mapped(mimalloc, out->range);
}

/* The records of threads and heaps have slices of their own, and state their origin as pages do. */
static bool has_own_records(const struct mimalloc *mimalloc, const struct arena *arena,
                            uint64_t start)
{
    uint64_t slice = (start - arena->range.start) / MIMALLOC_SLICE;
    for (uint64_t at = 8; at < 2 * MIN_PAGE_BYTES; at = MAX(at + 8, 2 * sizeof(struct record)))
        if (mimalloc_word(mimalloc, start + at) == arena->range.start &&
            mimalloc_word(mimalloc, start + at + 8) == (slice | UINT64_C(1) << 32))
            return true;
    return false;
}

static void add_gap(struct mimalloc *mimalloc, const struct arena *arena, struct range gap)
{
    struct cursor cursor = {.snapshot = mimalloc->slabs.snapshot};
    enum { FREE, CLAIMED, RECORDS, END } run = FREE, kind;
    for (uint64_t at = align_up(gap.start, MIMALLOC_SLICE); run != END; at += MIMALLOC_SLICE) {
        uint64_t slice = (at - arena->range.start) / MIMALLOC_SLICE, bits = 0;
        cursor_read_word(&cursor, align_down(arena->free_bits, 8) + slice / 64 * 8, &bits);
        kind = at >= gap.end                          ? END
               : bits >> slice % 64 & 1               ? FREE
               : has_own_records(mimalloc, arena, at) ? RECORDS
                                                      : CLAIMED;
        if (kind == run)
            continue;
        struct range range = {gap.start, MIN(at, gap.end)};
        if (run == FREE)
            mimalloc_add_free(mimalloc, range, &mimalloc_in_arenas);
        else if (run == CLAIMED)
            mimalloc_add_claimed(mimalloc, range);
        else
            slabs_add(&mimalloc->slabs, (struct slab){range, .kind = SLAB_METADATA});
        gap.start = at;
        run = kind;
    }
}

static void add_arena(struct walk *walk, const struct arena *arena)
{
    struct range header = {arena->range.start, arena->range.start + arena->header_bytes};
    range_list gaps = {0};
    slabs_add(&walk->mimalloc->slabs, (struct slab){header, .kind = SLAB_METADATA});
    range_subtract((struct range){header.end, arena->range.end}, &walk->taken, &gaps);
    VECTOR_EACH (gap, &gaps)
        add_gap(walk->mimalloc, arena, *gap);
    VECTOR_DEINIT(&gaps);
}

static void note_candidate(struct walk *walk, uint64_t at, uint64_t value)
{
    enum { MAX_MAPS = 8, MAX_ARENAS = 512 };
    struct arena arena;
    VECTOR_EACH (known, &walk->arenas)
        if (known->range.start == value)
            return;
    if (value % MIMALLOC_SLICE == 0 && walk->arenas.count < MAX_ARENAS &&
        read_arena(walk->mimalloc, value, at, &arena))
        VECTOR_PUSH(&walk->arenas, arena);
    if (walk->maps.count >= MAX_MAPS || !table_bytes(walk->mimalloc, value))
        return;
    VECTOR_EACH (map, &walk->maps)
        if (*map == value)
            return;
    VECTOR_PUSH(&walk->maps, value);
}

/* This runs on every process, and so looks only at words that can be the address of a mapping. */
static void search_globals(struct walk *walk, struct range rest)
{
    struct cursor cursor = {.snapshot = walk->mimalloc->slabs.snapshot};
    for (struct range part; cursor_next(&cursor, &rest, &part);) {
        for (uint64_t at = part.start; at + 8 <= part.end; at += 8) {
            uint64_t value = load_word(cursor_at(&cursor, at));
            if (value % MIN_PAGE_BYTES == 0 && value - MIB < UINT64_C(1) << 48)
                note_candidate(walk, at, value);
        }
    }
}

/* Searching a program's large arrays takes time, and its text has shown that it has no mimalloc. */
static bool is_worth_searching(const struct slabs *slabs, const struct mimalloc_globals *globals)
{
    const struct malloc_provider *provider = &slabs->heap->provider;
    return !globals->module || !globals->module->is_executable || globals->module->fd < 0 ||
           provider->allocator == slabs->allocator || provider->second == slabs->allocator ||
           snapshot_resident_bytes(slabs->snapshot, globals->range) < 2 * MIB;
}

void mimalloc_walk_page_maps(struct mimalloc *mimalloc)
{
    VECTOR_EACH (globals, &mimalloc->globals) {
        struct walk walk = {.mimalloc = mimalloc};
        if (is_worth_searching(&mimalloc->slabs, globals))
            search_globals(&walk, globals->range);
        bool is_read = false;
        VECTOR_EACH (map, &walk.maps)
            is_read |= add_map(&walk, *map);
        range_list_normalize(&walk.taken);
        VECTOR_EACH (arena, &walk.arenas) {
            if (is_read)
                add_arena(&walk, arena);
            else
                mimalloc_refuse(mimalloc, arena->range);
        }
        globals->has_mimalloc |= is_read;
        VECTOR_DEINIT(&walk.maps);
        VECTOR_DEINIT(&walk.arenas);
        VECTOR_DEINIT(&walk.taken);
    }
}
