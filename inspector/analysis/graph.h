/*
 * The nodes of the ownership graph: the heap's used blocks by their numbers, then the mappings that
 * belong to no allocator, stack or module. There is no list of edges; they are read as needed.
 */
#ifndef INSPECTOR_ANALYSIS_GRAPH_H
#define INSPECTOR_ANALYSIS_GRAPH_H

#include "inspector/analysis/regions.h"

/* A pointer into a node's first bytes is strong. Junk often points deeper, which is weak. */
enum { GRAPH_STRONG_BYTES = 64 };

/* Memory that pointers may lead to: a span of blocks, or one node. */
struct graph_zone {
    struct range range;
    const struct heap_span *span; /* NULL for one node */
    uint32_t node;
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
    uint32_t node_count;
};

void graph_init(struct graph *graph, const struct regions *regions);
void graph_deinit(struct graph *graph);

/* Remembers the last zone, which the next pointer most often leads to as well. */
struct graph_reader {
    const struct graph *graph;
    struct graph_zone zone;
    struct cursor headers;
};

struct graph_reader graph_reader_begin(const struct graph *graph);

struct graph_node {
    struct range range;
    uint32_t number;
};

/* Gives the number and start of the only node that can hold ADDRESS. It may end before it. */
static inline bool graph_candidate(struct graph_reader *reader, uint64_t address, uint32_t *number,
                                   uint64_t *start)
{
    if (!range_contains(reader->zone.range, address)) {
        if (!range_contains(reader->graph->bounds, address))
            return false;
        const struct graph_zone *zone = RANGE_FIND(&reader->graph->zones, address);
        if (!zone)
            return false;
        reader->zone = *zone;
    }
    if (reader->zone.span)
        return heap_span_candidate(reader->zone.span, address, number, start);
    *number = reader->zone.node;
    *start = reader->zone.range.start;
    return true;
}

/* The end of the candidate that was just found. For a block, this costs a read of its header. */
static inline uint64_t graph_candidate_end(struct graph_reader *reader, uint64_t start)
{
    return reader->zone.span ? heap_block_end(&reader->headers, start) : reader->zone.range.end;
}

/* The node that holds ADDRESS. */
static inline bool graph_find(struct graph_reader *reader, uint64_t address, struct graph_node *out)
{
    if (!graph_candidate(reader, address, &out->number, &out->range.start))
        return false;
    out->range.end = graph_candidate_end(reader, out->range.start);
    return address < out->range.end;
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
