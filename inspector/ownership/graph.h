/*
 * The nodes of the ownership graph: the heap's used blocks by their numbers, then the mappings that
 * belong to no allocator, stack or module. There is no list of edges; they are read as needed.
 */
#ifndef INSPECTOR_OWNERSHIP_GRAPH_H
#define INSPECTOR_OWNERSHIP_GRAPH_H

#include "base/map.h"
#include "inspector/ledger/known_blocks.h"
#include "inspector/ownership/managed/references.h"

/* A pointer into a node's first bytes is strong. Junk often points deeper, which is weak. */
enum { GRAPH_STRONG_BYTES = 64 };

/* Memory that pointers may lead to: a run of blocks, or one node. */
struct graph_zone {
    struct range range;
    const struct heap_run *run; /* NULL for one node */
    uint32_t node;
    struct extent extent; /* the first copied part of it, which is most often all that is used */
};

struct graph_mapping {
    struct range range;
    const struct region *region;
};

struct graph {
    const struct heap *heap;
    VECTOR(struct graph_mapping) mappings; /* the nodes from heap->block_count on */
    VECTOR(struct graph_zone) zones;
    struct range bounds; /* of all zones */
    struct range hole;   /* the widest gap between them, where much data would pass for pointers */
    uint64_t address_bits; /* a pointer's other bits may hold a tag, such as a queue's counter */
    uint32_t node_count;

    /* Where 16 MiB has many zones, as in a heap of slabs: the first zone of each of its pages. */
    struct map directories; /* from the number of the 16 MiB to that of its directory */
    VECTOR(uint32_t) first_zones;
};

void graph_init(struct graph *graph, const struct heap *heap, const struct known_blocks *known,
                const struct references *references);
void graph_deinit(struct graph *graph);

enum { GRAPH_RECENT_ZONES = 256, GRAPH_RECENT_SHIFT = 24 };
#define GRAPH_DIRECTORY_PAGES ((UINT64_C(1) << GRAPH_RECENT_SHIFT) / MIN_PAGE_BYTES)

/* Remembers a zone for each 16 MiB of addresses, which spares most pointers a search. */
struct graph_reader {
    const struct graph *graph;
    const struct graph_zone *zone; /* of the last candidate */
    struct cursor cursor;
    struct graph_recent {
        const struct graph_zone *zone;
        const uint32_t *first_zones; /* NULL if there is no directory */
        uint64_t number;             /* of the 16 MiB with that directory */
    } recent[GRAPH_RECENT_ZONES];
};

struct graph_reader graph_reader_begin(const struct graph *graph);

struct graph_node {
    struct range range;
    uint32_t number;
};

const struct graph_zone *graph_zone_slowly(struct graph_reader *reader, uint64_t address);

/* NULL if ADDRESS is in none. */
static ALWAYS_INLINE const struct graph_zone *graph_zone(struct graph_reader *reader,
                                                         uint64_t address)
{
    const struct graph_recent *recent =
        &reader->recent[(address >> GRAPH_RECENT_SHIFT) % GRAPH_RECENT_ZONES];
    const struct graph_zone *zone = recent->zone;
    if (recent->first_zones && recent->number == address >> GRAPH_RECENT_SHIFT) {
        zone = reader->graph->zones.items +
               recent->first_zones[address / MIN_PAGE_BYTES % GRAPH_DIRECTORY_PAGES];
        while (zone->range.end <= address)
            zone++;
        return zone->range.start <= address ? zone : NULL;
    }
    if (__builtin_expect(zone && range_contains(zone->range, address), 1))
        return zone;
    return range_contains(reader->graph->bounds, address) ? graph_zone_slowly(reader, address)
                                                          : NULL;
}

/* Gives the number and start of the only node that can hold ADDRESS. It may end before it. */
static ALWAYS_INLINE bool graph_candidate(struct graph_reader *reader, uint64_t address,
                                          uint32_t *number, uint64_t *start)
{
    const struct graph_zone *zone = reader->zone = graph_zone(reader, address);
    if (!zone)
        return false;
    if (zone->run)
        return heap_run_candidate(zone->run, address, number, start);
    *number = zone->node;
    *start = zone->range.start;
    return true;
}

/* The end of the candidate that was just found. The reader's cursor moves to it. */
static inline uint64_t graph_candidate_end(struct graph_reader *reader, uint32_t number,
                                           uint64_t start)
{
    const struct graph_zone *zone = reader->zone;
    if (range_contains(zone->extent.range, start))
        reader->cursor.extent = zone->extent;
    return zone->run ? heap_run_block_end(zone->run, &reader->cursor, number, start)
                     : zone->range.end;
}

/* Asks for the first bytes of the candidate that was just found, ahead of their use. */
static ALWAYS_INLINE void graph_candidate_prefetch(const struct graph_reader *reader,
                                                   uint64_t start)
{
    const struct extent *extent = &reader->zone->extent;
    uintptr_t header = (uintptr_t)extent->bytes + (start - 8 - extent->range.start);
    __builtin_prefetch((const void *)header);
    __builtin_prefetch((const void *)(header + 64));
    __builtin_prefetch((const void *)(header + 128));
}

/* The node that holds ADDRESS. */
static inline bool graph_find(struct graph_reader *reader, uint64_t address, struct graph_node *out)
{
    if (!graph_candidate(reader, address, &out->number, &out->range.start))
        return false;
    out->range.end = graph_candidate_end(reader, out->number, out->range.start);
    return address < out->range.end;
}

/*
 * Whether VALUE has a tag in its high bits, and is otherwise the start of a block. With a tag that
 * the processor ignores, it is still a pointer, and may point anywhere in a block or at a mapping.
 */
static inline bool graph_find_tagged(struct graph_reader *reader, uint64_t value,
                                     struct graph_node *out)
{
    const struct graph *graph = reader->graph;
    uint64_t address = align_down(value & graph->address_bits, 8);
    if (value <= graph->address_bits || !graph_find(reader, address, out))
        return false;
    bool is_start = out->range.start == address, is_block = out->number < graph->heap->block_count;
    return processor_untag(graph->heap->snapshot->processor, value) <= graph->address_bits
               ? is_start || is_block
               : is_start && is_block;
}

/* The node with this number, which is no less than the last one asked of the iterator. */
struct graph_node graph_advance(const struct graph *graph, struct heap_iterator *iterator,
                                uint32_t number);

/* NULL for a block. */
static inline const struct graph_mapping *graph_mapping(const struct graph *graph, uint32_t number)
{
    uint32_t blocks = graph->heap->block_count;
    return number < blocks ? NULL : &graph->mappings.items[number - blocks];
}

#endif
