#include "inspector/analysis/graph.h"

/* Any file can be a Java buffer. */
static bool is_node(const struct region *region, bool is_jvm)
{
    const struct mapping *mapping = region->mapping;
    if (region->role != ROLE_MAPPING && region->role != ROLE_UNWALKED)
        return false;
    if (mapping->type == MAPPING_ANONYMOUS)
        return mapping->readable || region->resident_bytes;
    return mapping->type != MAPPING_SPECIAL &&
           (is_jvm || mapping->writable || mapping->anonymous_bytes);
}

/*
 * The kernel merges the mappings that a program makes one after another. A global that holds a
 * page's start most likely has it from mmap, so that is where a merged mapping is split again. The
 * recorder knows for sure.
 */
static void find_cuts(const struct regions *regions, range_list *cuts)
{
    struct cursor cursor = {.snapshot = regions->heap->snapshot};
    VECTOR_EACH (region, &regions->list) {
        struct range rest = region->role == ROLE_MODULE && region->mapping->writable
                                ? region->range
                                : (struct range){0};
        for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);) {
            const struct region *target =
                value && value % PAGE_BYTES == 0 ? RANGE_FIND(&regions->list, value) : NULL;
            if (target && target->role == ROLE_MAPPING)
                VECTOR_PUSH(cuts, (struct range){value, value});
        }
    }
    if (regions->recording)
        VECTOR_EACH (mapping, &regions->recording->mappings) {
            VECTOR_PUSH(cuts, (struct range){mapping->range.start, mapping->range.start});
            VECTOR_PUSH(cuts, (struct range){mapping->range.end, mapping->range.end});
        }
    VECTOR_SORT(cuts, range_compare);
}

static void add_mappings(struct graph *graph, const struct regions *regions,
                         const range_list *known)
{
    range_list cuts = {0};
    VECTOR_EACH (cut, known)
        VECTOR_PUSH(&cuts, *cut);
    find_cuts(regions, &cuts);
    VECTOR_EACH (region, &regions->list) {
        for (struct range rest = region->range;
             is_node(region, regions->jvm) && range_size(rest);) {
            size_t next = RANGE_SEARCH(&cuts, rest.start);
            uint64_t end = next < cuts.count ? MIN(cuts.items[next].start, rest.end) : rest.end;
            /* Around recorded or stated blocks, the rest is their allocator's. */
            if (!regions->heap->unreadable || region->kind != KIND_ANONYMOUS ||
                (regions->heap->is_recorded &&
                 RANGE_FIND(&regions->recording->mappings, rest.start)))
                VECTOR_PUSH(&graph->mappings, (struct graph_mapping){{rest.start, end}, region});
            rest.start = end;
        }
    }
    VECTOR_DEINIT(&cuts);
}

void graph_init(struct graph *graph, const struct regions *regions, const range_list *cuts)
{
    const struct heap *heap = regions->heap;
    *graph = (struct graph){.heap = heap, .node_count = heap->span_block_count};
    add_mappings(graph, regions, cuts);
    range_list parts = {0};
    VECTOR_EACH (span, &heap->spans) {
        parts.count = 0;
        range_subtract(span->range, &heap->unwalked, &parts);
        VECTOR_EACH (part, &parts)
            VECTOR_PUSH(&graph->zones, (struct graph_zone){*part, .span = span});
    }
    VECTOR_DEINIT(&parts);
    VECTOR_EACH (mapped, &heap->mapped)
        VECTOR_PUSH(&graph->zones, (struct graph_zone){mapped->block, .node = graph->node_count++});
    VECTOR_EACH (mapping, &graph->mappings)
        VECTOR_PUSH(&graph->zones,
                    (struct graph_zone){mapping->range, .node = graph->node_count++});
    VECTOR_SORT(&graph->zones, range_compare);
    VECTOR_EACH (zone, &graph->zones) {
        struct cursor cursor = {.snapshot = heap->snapshot};
        cursor_seek(&cursor, zone->range);
        zone->extent = cursor.extent;
    }
    if (graph->zones.count)
        graph->bounds = (struct range){graph->zones.items[0].range.start,
                                       graph->zones.items[graph->zones.count - 1].range.end};
}

void graph_deinit(struct graph *graph)
{
    VECTOR_DEINIT(&graph->mappings);
    VECTOR_DEINIT(&graph->zones);
}

struct graph_reader graph_reader_begin(const struct graph *graph)
{
    return (struct graph_reader){.graph = graph, .cursor = {.snapshot = graph->heap->snapshot}};
}

struct graph_node graph_advance(const struct graph *graph, struct heap_iterator *iterator,
                                uint32_t number)
{
    const struct graph_mapping *mapping = graph_mapping(graph, number);
    return (struct graph_node){mapping ? mapping->range : heap_advance(iterator, number).range,
                               number};
}
