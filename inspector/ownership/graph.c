#include "inspector/ownership/graph.h"

static void add_cut(const struct regions *regions, uint64_t value, bool needs_anonymous,
                    range_list *cuts)
{
    const struct region *target =
        value && !(value & (regions->heap->snapshot->memory.page_bytes - 1))
            ? RANGE_FIND(&regions->list, value)
            : NULL;
    if (target && target->role == ROLE_MAPPING &&
        (!needs_anonymous || target->kind == KIND_ANONYMOUS))
        VECTOR_PUSH(cuts, (struct range){value, value});
}

/*
 * The kernel merges the mappings that a program makes one after another. A global or an object that
 * holds the start of a page most likely has it from mmap, so a merged mapping is split there again.
 * The recorder knows the bounds for sure.
 */
static void find_cuts(const struct known_blocks *known, const struct references *references,
                      range_list *cuts)
{
    const struct regions *regions = known->regions;
    struct cursor cursor = {.snapshot = regions->heap->snapshot};
    VECTOR_EACH (region, &regions->list) {
        struct range rest = region->role == ROLE_MODULE && region->mapping->writable
                                ? region->range
                                : (struct range){0};
        for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);)
            add_cut(regions, value, false, cuts);
    }
    VECTOR_EACH (reference, &references->list)
        if (managed_closing(references->heap, reference) != CLOSING_SURE)
            add_cut(regions, reference->value, true, cuts);
    VECTOR_EACH (mapping, &known->allocations->mappings) {
        VECTOR_PUSH(cuts, (struct range){mapping->range.start, mapping->range.start});
        VECTOR_PUSH(cuts, (struct range){mapping->range.end, mapping->range.end});
    }
    VECTOR_SORT(cuts, range_compare);
}

static void add_mappings(struct graph *graph, const struct known_blocks *known,
                         const struct references *references)
{
    range_list cuts = {0};
    find_cuts(known, references, &cuts);
    VECTOR_EACH (region, &known->regions->list) {
        for (struct range rest = region->range;
             regions_may_be_held(known->regions, region) && range_size(rest);) {
            size_t next = RANGE_SEARCH(&cuts, rest.start);
            uint64_t end = next < cuts.count ? MIN(cuts.items[next].start, rest.end) : rest.end;
            /*
             * If only some blocks are known, the anonymous memory around them is the allocator's.
             */
            if (!graph->heap->is_partial || region->kind != KIND_ANONYMOUS ||
                (known->has_recorded && RANGE_FIND(&known->allocations->mappings, rest.start)))
                VECTOR_PUSH(&graph->mappings, (struct graph_mapping){{rest.start, end}, region});
            rest.start = end;
        }
    }
    VECTOR_DEINIT(&cuts);
}

static void add_directories(struct graph *graph)
{
    enum { MANY_ZONES = 8 };
    const struct graph_zone *zones = graph->zones.items;
    for (size_t first = 0, end = 0; first < graph->zones.count; first = end) {
        uint64_t number = zones[first].range.start >> GRAPH_RECENT_SHIFT;
        while (end < graph->zones.count && zones[end].range.start >> GRAPH_RECENT_SHIFT == number)
            end++;
        if (end - first < MANY_ZONES)
            continue;
        map_put(&graph->directories, number, (uint32_t)graph->directories.count);
        size_t zone = first - (first > 0);
        for (uint64_t page = 0; page < GRAPH_DIRECTORY_PAGES; page++) {
            while (zone < end &&
                   zones[zone].range.end <= (number << GRAPH_RECENT_SHIFT) + page * MIN_PAGE_BYTES)
                zone++;
            VECTOR_PUSH(&graph->first_zones, (uint32_t)zone);
        }
    }
    /* A search from a directory stops at this zone, which lies beyond the count. */
    VECTOR_PUSH(&graph->zones, (struct graph_zone){.range = {UINT64_MAX, UINT64_MAX}});
    graph->zones.count--;
}

const struct graph_zone *graph_zone_slowly(struct graph_reader *reader, uint64_t address)
{
    const struct graph *graph = reader->graph;
    uint64_t number = address >> GRAPH_RECENT_SHIFT;
    struct graph_recent *recent = &reader->recent[number % GRAPH_RECENT_ZONES];
    uint32_t directory = map_get(&graph->directories, number);
    const struct graph_zone *zone = RANGE_FIND(&graph->zones, address);
    if (directory != MAP_ABSENT) {
        recent->first_zones = graph->first_zones.items + directory * GRAPH_DIRECTORY_PAGES;
        recent->number = number;
    } else if (zone) {
        recent->zone = zone;
    }
    return zone;
}

void graph_init(struct graph *graph, const struct heap *heap, const struct known_blocks *known,
                const struct references *references)
{
    *graph = (struct graph){.heap = heap, .node_count = heap->run_block_count};
    add_mappings(graph, known, references);
    VECTOR_RESERVE(&graph->zones, heap->runs.count + heap->unwalked.count + heap->singles.count +
                                      graph->mappings.count + 1);
    range_list parts = {0};
    VECTOR_EACH (run, &heap->runs) {
        parts.count = 0;
        range_subtract(run->range, &heap->unwalked, &parts);
        VECTOR_EACH (part, &parts)
            VECTOR_PUSH(&graph->zones, (struct graph_zone){*part, .run = run});
    }
    VECTOR_DEINIT(&parts);
    VECTOR_EACH (single, &heap->singles)
        VECTOR_PUSH(&graph->zones, (struct graph_zone){single->range, .node = graph->node_count++});
    VECTOR_EACH (mapping, &graph->mappings)
        VECTOR_PUSH(&graph->zones,
                    (struct graph_zone){mapping->range, .node = graph->node_count++});
    VECTOR_SORT(&graph->zones, range_compare);
    struct cursor cursor = {.snapshot = heap->snapshot};
    VECTOR_EACH (zone, &graph->zones)
        if (range_contains(cursor.extent.range, zone->range.start) ||
            range_size(cursor_seek(&cursor, zone->range)))
            zone->extent = cursor.extent;
    add_directories(graph);
    if (graph->zones.count)
        graph->bounds = (struct range){graph->zones.items[0].range.start,
                                       graph->zones.items[graph->zones.count - 1].range.end};
    for (size_t i = 1; i < graph->zones.count; i++) {
        const struct graph_zone *zone = &graph->zones.items[i];
        if (zone->range.start > zone[-1].range.end + range_size(graph->hole))
            graph->hole = (struct range){zone[-1].range.end, zone->range.start};
    }
    for (graph->address_bits = (UINT64_C(1) << 47) - 1;
         graph->address_bits < graph->bounds.end - 1;)
        graph->address_bits = 2 * graph->address_bits + 1;
}

void graph_deinit(struct graph *graph)
{
    VECTOR_DEINIT(&graph->mappings);
    VECTOR_DEINIT(&graph->zones);
    VECTOR_DEINIT(&graph->first_zones);
    map_deinit(&graph->directories);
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
