#include "inspector/ownership/other_heaps.h"

/* A buffer with its own mapping may have a cursor or two besides its start. A heap has more. */
enum { MANY_GLOBALS = 3, MANY_WORDS = 4 };
#define SMALLEST_HEAP (64 * KIB)

/* How the globals point into one mapping. Each global counts once, by its nearest pointer. */
struct evidence {
    uint32_t at_start, near_start, further_in;
    uint32_t inner_words;
    bool is_known_to_allocator; /* the module of the program's second allocator points into it */
    bool is_of_other_module;    /* whose global has its start */
    uint32_t last_owner, *last_count;
    bool is_taken;
};

static void note_pointer(struct evidence *evidence, uint32_t owner, uint64_t offset)
{
    uint32_t *count = !offset                       ? &evidence->at_start
                      : offset < GRAPH_STRONG_BYTES ? &evidence->near_start
                                                    : &evidence->further_in;
    if (evidence->last_count && evidence->last_owner == owner) {
        --*evidence->last_count;
        count = MIN(count, evidence->last_count);
    }
    ++*count;
    evidence->last_owner = owner;
    evidence->last_count = count;
}

static void gather_evidence(const struct roots *roots, const struct graph *graph,
                            struct evidence *all)
{
    struct graph_reader reader = graph_reader_begin(graph);
    struct cursor cursor = {.snapshot = graph->heap->snapshot};
    VECTOR_EACH (root, &roots->list) {
        const struct owner *owner = &roots->owners.items[root->owner];
        struct range rest = owner->rank == RANK_GLOBAL ? root->range : (struct range){0};
        for (uint64_t at, value; cursor_next_word(&cursor, &rest, &at, &value);) {
            const struct graph_zone *zone = graph_zone(&reader, value);
            if (!zone || zone->run || !graph_mapping(graph, zone->node))
                continue;
            struct evidence *evidence = &all[zone->node - graph->heap->block_count];
            uint64_t offset = value - zone->range.start;
            note_pointer(evidence, root->owner, offset);
            evidence->inner_words += offset > 0;
            if (owner->module == graph->heap->provider.second_module)
                evidence->is_known_to_allocator = true;
            else
                evidence->is_of_other_module |= !offset;
        }
    }
}

/* A pointer near the start is the whole mapping's, after a header, only if it is the only one. */
static bool is_shared_by_globals(const struct evidence *evidence)
{
    uint32_t inside = evidence->near_start + evidence->further_in;
    return inside >= MANY_GLOBALS || (evidence->near_start && evidence->at_start + inside > 1);
}

static void take(struct roots *roots, const struct graph *graph, struct evidence *all, size_t index,
                 struct owner owner)
{
    all[index].is_taken = true;
    VECTOR_PUSH(&roots->heap_nodes, (struct heap_node){graph->heap->block_count + (uint32_t)index,
                                                       roots_add_owner(roots, owner)});
}

static void take_runtime_heap(struct roots *roots, const struct graph *graph, struct evidence *all,
                              const struct runtime *runtime)
{
    for (size_t i = 0; i < graph->mappings.count; i++) {
        const struct graph_mapping *mapping = &graph->mappings.items[i];
        if (!all[i].is_taken && mapping->region->kind == KIND_ANONYMOUS &&
            runtime->is_heap(graph->heap->snapshot, mapping->range))
            take(roots, graph, all, i,
                 (struct owner){{IDENTITY_MANAGED, .name = runtime->objects_owner},
                                RANK_GLOBAL,
                                "runtime",
                                .is_whole_heap = true});
    }
}

/* The kernel merges a heap with its neighbours, and the graph cuts it wherever a global points. */
static bool is_candidate(const struct graph *graph, const struct evidence *all, size_t index)
{
    const struct region *region = graph->mappings.items[index].region;
    return !all[index].is_taken && region->kind == KIND_ANONYMOUS && region->role == ROLE_MAPPING &&
           region->resident_bytes >= SMALLEST_HEAP;
}

void other_heaps_find(struct roots *roots, const struct graph *graph,
                      const struct runtimes *runtimes)
{
    size_t count = graph->mappings.count;
    AUTO_FREE struct evidence *all = xcalloc(count, sizeof *all);
    VECTOR_EACH (instance, &runtimes->list)
        if ((*instance)->runtime->is_heap)
            take_runtime_heap(roots, graph, all, (*instance)->runtime);
    gather_evidence(roots, graph, all);

    /* A second allocator may be linked in and never used. */
    const struct malloc_provider *provider = &graph->heap->provider;
    uint64_t inner_words = 0;
    bool is_used = false;
    for (size_t i = 0; i < count; i++) {
        inner_words += is_candidate(graph, all, i) ? all[i].inner_words : 0;
        is_used |= !all[i].is_taken && all[i].is_known_to_allocator;
    }
    const struct allocator *second =
        graph->heap->refused.count ||
                (is_used && (inner_words >= MANY_WORDS || provider->second_serves_malloc))
            ? provider->second
            : NULL;
    AUTO_FREE char *name = second ? allocator_heap_name(second) : xstrdup("an unknown heap");
    for (size_t i = 0; i < count; i++)
        if ((is_candidate(graph, all, i) &&
             (is_shared_by_globals(&all[i]) || (second && !all[i].is_of_other_module))) ||
            (!all[i].is_taken &&
             RANGE_OVERLAPS(&graph->heap->refused, graph->mappings.items[i].range)))
            take(roots, graph, all, i,
                 (struct owner){{IDENTITY_OTHER_HEAP, .name = name},
                                RANK_OTHER_HEAP,
                                "mapping",
                                .allocator = second});
}
