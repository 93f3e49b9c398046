/* Turns the references of managed objects into claims on nodes. */
#include "inspector/ownership/managed/claims.h"

/*
 * Any number of objects can point into a pool's block. Room is kept for cleaners, which come last.
 */
enum { MAX_CLAIMS_ON_NODE = 12, MAX_WITH_CLEANERS = 16 };

/* malloc rounds a size up to 16 bytes or to a page, and a runtime adds a header or an alignment. */
static bool fits(const struct claims *claims, const struct native_reference *reference,
                 struct range node)
{
    struct managed_heap *heap = claims->references->heap;
    uint64_t room = node.end - reference->value,
             page = claims->reader.cursor.snapshot->memory.page_bytes;
    uint64_t slack = room >= 128 * KIB || node.end % page == 0 ? page + 48 : 48;
    return heap->functions->has_number &&
           heap->functions->has_number(heap, reference, room - MIN(room / 2, slack), room);
}

static int merit(const struct claim *claim)
{
    return 4 * !claim->is_flagged + 2 * claim->is_head + claim->fits;
}

/* Finds the node, and counts what the step points at. */
static bool examine(struct claims *claims, const struct native_reference *reference,
                    struct claim *out)
{
    struct managed_heap *heap = claims->references->heap;
    if (!graph_zone(&claims->reader, reference->value))
        return false;
    while (claims->steps.count <= reference->step)
        VECTOR_PUSH(&claims->steps, (struct claim_step){0});
    struct claim_step *step = &claims->steps.items[reference->step];
    struct graph_node node;
    enum closing closing = managed_closing(heap, reference);
    if (closing == CLOSING_SURE)
        return false;
    step->counts[closing].all++;
    if (!graph_find(&claims->reader, reference->value, &node)) {
        step->counts[closing].dangling += reference->value % 8 == 0;
        return false;
    }
    /* The many objects that point into a pool's chunk hold only parts of it. */
    if (map_get(&claims->pools.nodes, node.number) != MAP_ABSENT ||
        claims->latest[node.number] == CLAIMS_IS_OBJECT)
        return false;
    /* A thread's object points at one of the runtime's own structures, known by its vtable. */
    if (reference->value == node.range.start && reference->use == NATIVE_UNKNOWN &&
        !claims->references->regions->managed->runtime->shares_module &&
        !claims->references->regions->managed->runtime->lacks_vtables &&
        range_contains(claims->references->regions->managed->module->range,
                       memory_word(&claims->reader.cursor.snapshot->memory, node.range.start)))
        return false;
    *out = (struct claim){reference->address,
                          reference->value,
                          node.number,
                          reference->step,
                          claims->latest[node.number],
                          reference->value - node.range.start < GRAPH_STRONG_BYTES,
                          fits(claims, reference, node.range),
                          .is_flagged = closing == CLOSING_FLAGGED,
                          .is_sure = reference->use != NATIVE_UNKNOWN,
                          .is_data = reference->use == NATIVE_DATA};
    return true;
}

static void add_claim(struct claims *claims, const struct native_reference *reference)
{
    struct claim claim;
    if (!examine(claims, reference, &claim))
        return;
    claims->has_sure |= claim.is_sure;
    size_t count = 0;
    for (uint32_t at = claim.earlier; at; at = claims->list.items[at - 1].earlier, count++) {
        struct claim *other = &claims->list.items[at - 1];
        if (other->step != claim.step)
            continue;
        claims->steps.items[claim.step].counts[claim.is_flagged || other->is_flagged].dangling +=
            claim.is_head && !claim.is_sure;
        claim.earlier = other->earlier;
        *other = merit(&claim) > merit(other) ? claim : *other;
        return;
    }
    if (count >= (references_step(claims->references, claim.step)->is_cleaner
                      ? MAX_WITH_CLEANERS
                      : MAX_CLAIMS_ON_NODE) ||
        claims->list.count == UINT32_MAX)
        return;
    VECTOR_PUSH(&claims->list, claim);
    claims->latest[claim.node] = (uint32_t)claims->list.count;
}

static void add_claims_of_pool(struct claims *claims)
{
    VECTOR_EACH (chunk, &claims->pools.chunks) {
        struct graph_node node;
        if (chunk->is_object || !graph_find(&claims->reader, chunk->range.start, &node))
            continue;
        VECTOR_PUSH(&claims->list, (struct claim){chunk->field, chunk->range.start, node.number,
                                                  claims->pools.managed->step, .is_head = true});
        claims->latest[node.number] = (uint32_t)claims->list.count;
    }
}

static size_t latest_bytes(const struct claims *claims)
{
    return (claims->reader.graph->node_count + (size_t)1) * sizeof *claims->latest;
}

struct claims *claims_create(const struct graph *graph, const struct references *references)
{
    struct claims *claims = xcalloc(1, sizeof *claims);
    claims->references = references;
    claims->reader = graph_reader_begin(graph);
    claims->latest = budgeted_allocate_zeroed(latest_bytes(claims));
    pools_init(&claims->pools, graph, &references->heap->pools);
    add_claims_of_pool(claims);
    VECTOR_EACH (block, &references->heap->blocks)
        claims->latest[block->number] = CLAIMS_IS_OBJECT;
    VECTOR_EACH (reference, &references->list)
        add_claim(claims, reference);
    return claims;
}

void claims_destroy(struct claims *claims)
{
    if (!claims)
        return;
    budgeted_free(claims->latest, latest_bytes(claims));
    VECTOR_DEINIT(&claims->list);
    VECTOR_DEINIT(&claims->steps);
    VECTOR_DEINIT(&claims->rivalries);
    map_deinit(&claims->rivalry_indexes);
    map_deinit(&claims->dropped);
    pools_deinit(&claims->pools);
    free(claims);
}

static bool is_in_graph(void *context, uint64_t value)
{
    return graph_zone(&((struct claims *)context)->reader, value);
}

static void take_dropped(void *context, const struct native_reference *reference)
{
    struct claims *claims = context;
    struct claim claim;
    if (!examine(claims, reference, &claim) || !claim.is_head || claim.is_flagged || claim.earlier)
        return;
    uint32_t known = map_get(&claims->dropped, claim.node);
    /* Two objects with one address cannot both have leaked it. */
    claims->steps.items[claim.step].counts[0].dangling += known == claim.step;
    if (known == MAP_ABSENT)
        map_put(&claims->dropped, claim.node, claim.step);
}

struct error *claims_find_dropped(struct claims *claims, struct types *types)
{
    struct managed_heap *heap = claims->references->heap;
    heap->sink =
        (struct reference_sink){claims->reader.graph->bounds, is_in_graph, take_dropped, claims};
    struct error *error = heap->functions->scan(heap);
    for (size_t i = 0; i < claims->dropped.capacity; i++) {
        struct map_slot *slot = &claims->dropped.slots[i];
        if (!slot->used)
            continue;
        const struct claim_step *step = &claims->steps.items[slot->value];
        AUTO_FREE char *name = concat("dropped ", heap->steps.items[slot->value].type, NULL);
        slot->value = 2 * step->counts[0].dangling > step->counts[0].all
                          ? TYPE_NONE
                          : names_intern(&types->names, name);
    }
    return error;
}
