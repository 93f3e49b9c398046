/*
 * The chunks of PooledByteBufAllocator. Up to Netty 4.1.51 a chunk is a buddy tree of pages. Since
 * then it has runs of pages, and records only the free ones. In both, a subpage divides some pages
 * into equal slots. A buffer and an entry in a thread's cache each have a handle for their place.
 */
#include "inspector/runtime/hotspot/netty/pool.h"

enum { MAX_PAGES = 1 << 15, MAX_SLOTS = 1 << 20 };
enum { RUN_OFFSET_SHIFT = 49, RUN_SIZE_SHIFT = 34, RUN_IS_SUBPAGE_SHIFT = 32 };

static uint64_t page_bytes(const struct chunk *chunk)
{
    return (uint32_t)instance_number(chunk->object, "pageSize");
}

static uint64_t page_count(const struct chunk *chunk)
{
    return range_size(chunk->range) / MAX(page_bytes(chunk), 1);
}

/* In a buddy tree, a subpage stays in the array after its page has been freed. */
static struct instance subpage_at(const struct chunk *chunk, uint64_t page)
{
    struct instance subpage = instance_element(instance_field(chunk->object, "subpages"), page);
    return instance_flag(subpage, "doNotDestroy") ? subpage : instance_at(subpage.reader, 0);
}

static struct range slot_of(const struct chunk *chunk, uint64_t page, uint64_t slot)
{
    uint64_t size = (uint32_t)instance_number(subpage_at(chunk, page), "elemSize");
    uint64_t start = page * page_bytes(chunk) + slot % MAX_SLOTS * size;
    return (struct range){start, start + size};
}

static bool take_slots(struct chunk *chunk, uint64_t page)
{
    struct instance subpage = subpage_at(chunk, page), bitmap = instance_field(subpage, "bitmap");
    struct range first = slot_of(chunk, page, 0);
    int64_t count = instance_number(subpage, "maxNumElems"), available = count;
    uint64_t size = range_size(first);
    if (count < 0 || count > MAX_SLOTS || (uint64_t)count * size > range_size(chunk->range) ||
        !bitmap.shape || !size)
        return false;
    for (uint64_t slot = 0; slot < (uint64_t)count; slot++) {
        if (!(instance_number_at(bitmap, slot / 64) >> slot % 64 & 1))
            continue;
        struct range range = {first.start + slot * size, first.end + slot * size};
        if (chunk->taken.count && VECTOR_LAST(&chunk->taken)->range.end > range.start)
            return false;
        VECTOR_PUSH(&chunk->taken, (struct taken){range, true});
        available--;
    }
    chunk->conflicts += available != instance_number(subpage, "numAvail");
    return true;
}

static void check_free_pages(struct chunk *chunk, uint64_t pages)
{
    chunk->conflicts +=
        pages * page_bytes(chunk) != (uint64_t)instance_number(chunk->object, "freeBytes");
}

/* The root is node 1, and the children of node N are 2N and 2N + 1. */
static struct range range_of_node(const struct chunk *chunk, uint64_t node)
{
    unsigned depth = 63 - (unsigned)__builtin_clzll(node | 1);
    uint64_t size = range_size(chunk->range) >> depth, index = node & ~(UINT64_C(1) << depth);
    return (struct range){index * size, (index + 1) * size};
}

/* A node is marked as unusable if it is one buffer, and also if both of its children are marked. */
static bool read_tree(struct chunk *chunk)
{
    struct instance marks = instance_field(chunk->object, "memoryMap");
    uint64_t pages = page_count(chunk), free_pages = pages;
    if (instance_length(marks) != 2 * pages || pages & (pages - 1))
        return false;
    uint64_t unusable = (uint64_t)__builtin_ctzll(pages) + 1;
    for (uint64_t page = 0; page < pages;) {
        uint64_t node = pages + page, length = 1;
        for (; node && instance_number_at(marks, node) != unusable; length *= 2)
            node = node % 2 ? 0 : node / 2;
        if (node && length == 1 && subpage_at(chunk, page).shape) {
            if (!take_slots(chunk, page))
                return false;
        } else if (node) {
            VECTOR_PUSH(&chunk->taken, (struct taken){range_of_node(chunk, node), true});
        }
        free_pages -= node ? length : 0;
        page += node ? length : 1;
    }
    check_free_pages(chunk, free_pages);
    return true;
}

static struct range locate_in_tree(const struct chunk *chunk, struct instance user)
{
    int64_t handle = instance_number(user, "handle");
    uint64_t node = (uint32_t)handle, slot = (uint64_t)handle >> 32;
    if (handle <= 0)
        return (struct range){0};
    return slot ? slot_of(chunk, node % page_count(chunk), slot) : range_of_node(chunk, node);
}

static struct range pages_of_run(uint64_t handle)
{
    uint64_t first = handle >> RUN_OFFSET_SHIFT;
    return (struct range){first, first + (handle >> RUN_SIZE_SHIFT) % MAX_PAGES};
}

static void note_free_run(uint32_t *lengths, uint64_t pages, uint64_t handle)
{
    struct range run = pages_of_run(handle);
    if (run.end <= pages && range_size(run))
        lengths[run.start] = (uint32_t)range_size(run);
}

/* A map has the handle of each free run under its first and its last page. */
static bool find_free_runs(const struct chunk *chunk, uint32_t *lengths)
{
    struct instance map = instance_field(chunk->object, "runsAvailMap"),
                    pairs = instance_field(map, "array"), boxes = instance_field(map, "values");
    uint64_t pages = page_count(chunk);
    if (MAX(instance_length(pairs), instance_length(boxes)) > 64 * MAX_PAGES)
        return false;
    note_free_run(lengths, pages, (uint64_t)instance_number(map, "zeroVal"));
    for (uint32_t i = 0; i < instance_length(pairs); i += 2)
        if (instance_number_at(pairs, i))
            note_free_run(lengths, pages, instance_number_at(pairs, i + 1));
    for (uint32_t i = 0; i < instance_length(boxes); i++)
        note_free_run(lengths, pages,
                      (uint64_t)instance_number(instance_element(boxes, i), "value"));
    return pairs.shape || boxes.shape;
}

static void take_page(struct chunk *chunk, uint64_t page)
{
    struct range range = {page * page_bytes(chunk), (page + 1) * page_bytes(chunk)};
    struct taken *last = VECTOR_LAST(&chunk->taken);
    if (last && !last->is_one_buffer && last->range.end == range.start)
        last->range.end = range.end;
    else
        VECTOR_PUSH(&chunk->taken, (struct taken){range, false});
}

static bool read_runs(struct chunk *chunk)
{
    uint64_t pages = page_count(chunk), free_pages = 0;
    AUTO_FREE uint32_t *free_lengths = xcalloc(pages, sizeof *free_lengths);
    if (!find_free_runs(chunk, free_lengths))
        return false;
    for (uint64_t page = 0, length; page < pages; page += MAX(length, 1)) {
        struct instance subpage = subpage_at(chunk, page);
        free_pages += length = free_lengths[page];
        if (length)
            continue;
        length = (uint32_t)instance_number(subpage, "runSize") / page_bytes(chunk);
        if (!subpage.shape)
            take_page(chunk, page);
        else if (!length || !take_slots(chunk, page))
            return false;
    }
    check_free_pages(chunk, free_pages);
    return true;
}

static struct range locate_in_runs(const struct chunk *chunk, struct instance user)
{
    int64_t handle = instance_number(user, "handle");
    struct range run = pages_of_run((uint64_t)handle);
    if (handle == -1)
        return (struct range){0};
    return (uint64_t)handle >> RUN_IS_SUBPAGE_SHIFT & 1
               ? slot_of(chunk, run.start, (uint32_t)handle)
               : (struct range){run.start * page_bytes(chunk), run.end * page_bytes(chunk)};
}

static struct buffer_count count_runs(const struct chunk *chunk)
{
    struct instance arena = instance_field(chunk->object, "arena");
    return (struct buffer_count){
        arena.address, (int32_t)((uint64_t)instance_number(arena, "allocationsNormal") -
                                 (uint64_t)instance_number(arena, "deallocationsNormal"))};
}

/* A buffer that is too large for the pool has a chunk of its own, without pages. */
bool netty_open_arena_chunk(struct chunk *chunk)
{
    static const struct chunk_layout tree = {read_tree, locate_in_tree, NULL, false},
                                     runs = {read_runs, locate_in_runs, count_runs, false};
    struct instance object = chunk->object;
    chunk->layout = instance_has(object, "memoryMap") ? &tree : &runs;
    return netty_place_chunk(chunk, instance_field(object, "memory"),
                             instance_number(object, "offset"),
                             instance_number(object, "chunkSize")) &&
           page_count(chunk) <= MAX_PAGES &&
           page_count(chunk) * page_bytes(chunk) == range_size(chunk->range) &&
           instance_length(instance_field(object, "subpages")) == page_count(chunk);
}
