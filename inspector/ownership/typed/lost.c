#include "inspector/ownership/typed/lost.h"

#include "inspector/ownership/typed/library.h"
#include "inspector/ownership/typed/walker.h"

/* One cycle can be entered at any of its blocks, so the order of its fields does not count. */
static uint64_t key_of_cycle(const struct walker *walker, uint32_t step)
{
    uint64_t key = 0;
    for (; walker_step(walker, step)->depth; step = walker_step(walker, step)->key.parent)
        key += (uint64_t)walker_step(walker, step)->key.type * walker_step(walker, step)->key.type *
               UINT64_C(0x9e3779b97f4a7c15);
    return key;
}

static void add_cycle(struct walker *walker, struct map *indexes, bool is_rust)
{
    struct ownership *ownership = walker->ownership;
    uint64_t key = key_of_cycle(walker, walker->closing_step);
    if (map_get(indexes, key) == MAP_ABSENT) {
        map_put(indexes, key, (uint32_t)ownership->cycles.count);
        VECTOR_PUSH(&ownership->cycles, (struct cycle){walker->closing_step, .is_rust = is_rust});
    }
    struct cycle *cycle = &ownership->cycles.items[map_get(indexes, key)];
    cycle->count++;
    cycle->bytes += walker->claimed_bytes;
}

/* Claims a block whose object is queued, and what it leads to. */
static void walk_from(struct walker *walker, struct graph_node node, bool seeks_cycle)
{
    struct ownership *ownership = walker->ownership;
    ownership->links[node.number] =
        (struct link){path_tree_root_of(ownership->lost_owner), NO_HOLDER};
    walker->cycle_start = seeks_cycle ? node.range.start : 0;
    walker->closing_step = 0;
    walker->claimed_bytes = range_size(node.range);
    walk_lost_block(walker, !seeks_cycle);
}

/* Returns whether any block had a class. A cycle is a way of owning pointers from a block with a
 * reference count back to that block. */
static bool walk_classes(struct walker *walker, bool only_counted)
{
    struct ownership *ownership = walker->ownership;
    struct heap_iterator iterator = heap_iterate(ownership->graph.heap);
    CLEANUP(map_deinit) struct map indexes = {0};
    uint32_t root = path_tree_root_of(ownership->lost_owner);
    bool has_any = false;
    for (uint32_t node = 0; node < ownership->graph.heap->block_count; node++) {
        if (ownership->links[node].path_step || walker->search->interrupted)
            continue;
        struct range block = heap_advance(&iterator, node).range;
        const struct plan *plan = contents_of_vtable(walker, walker_word(walker, block.start));
        has_any |= plan != NULL;
        if (!plan || (only_counted && !library_is_counted(plan->type)) ||
            !walker->guide.take_object(&walker->guide, (struct graph_node){block, node}, root))
            continue;
        walk_from(walker, (struct graph_node){block, node}, only_counted);
        if (walker->closing_step)
            add_cycle(walker, &indexes, false);
    }
    return has_any;
}

/* Returns whether the block leads back to itself if it has this type. */
static bool try_guess(struct walker *walker, struct graph_node node, struct plan *plan)
{
    struct ownership *ownership = walker->ownership;
    uint32_t root = path_tree_root_of(ownership->lost_owner);
    walker->guess = plan;
    walker->guessed.count = 0;
    VECTOR_PUSH(&walker->guessed, node.number);
    ownership->block_types[node.number] =
        contents_type(walker, (struct contents){plan, node.range.start, 1, true}, node.range);
    VECTOR_PUSH(&walker->queue, (struct objects){plan, node.range.start, 1, node.range.end,
                                                 .node = node.number, .step = root});
    walk_from(walker, node, true);
    walker->guess = NULL;
    /* Raw pointers are no part of a cycle, and must not be followed on a wrong guess. */
    for (enum hold hold = 0; hold < HOLD_COUNT; hold++)
        walker->waiting[RANK_LOST][hold].count = 0;
    return walker->closing_step;
}

static void undo_guess(struct walker *walker)
{
    VECTOR_EACH (node, &walker->guessed) {
        walker->ownership->links[*node] = (struct link){0};
        walker->ownership->block_types[*node] = 0;
    }
}

/* The only one of TYPES that fits the block and leads back to it, or NULL. Each block that it
 * visits costs one of *STEPS. */
static struct plan *guess_type(struct walker *walker, struct graph_node node,
                               const number_list *types, int64_t *steps)
{
    struct plan *found = NULL;
    VECTOR_EACH (type, types) {
        uint64_t size = debug_type_at(walker->plans->info, (uint32_t)*type)->size;
        if (range_size(node.range) - size >= MAX(16, size / 4))
            continue;
        struct plan *plan = plans_get(walker->plans, (uint32_t)*type);
        if (!plan->slots.count)
            continue;
        bool leads_back = try_guess(walker, node, plan);
        undo_guess(walker);
        *steps -= (int64_t)walker->guessed.count;
        if (leads_back && found)
            return NULL;
        found = leads_back ? plan : found;
    }
    return found;
}

/* The block of an Rc or an Arc begins with two counts. Returns whether any was in a cycle. */
static bool walk_rust_cycles(struct walker *walker)
{
    /* Without a limit, a long list that is no cycle would be walked from each of its blocks. */
    enum { MAX_REFERENCES = 1 << 24, STEPS_PER_BLOCK = 16 };
    struct ownership *ownership = walker->ownership;
    const struct heap *heap = ownership->graph.heap;
    struct heap_iterator iterator = heap_iterate(heap);
    CLEANUP(map_deinit) struct map indexes = {0};
    number_list types = {0};
    for (uint32_t type; (type = debug_counted_type(walker->plans->info, (uint32_t)types.count));)
        VECTOR_PUSH(&types, type);
    int64_t steps = (int64_t)heap->block_count * STEPS_PER_BLOCK;
    for (uint32_t number = 0; types.count && number < heap->block_count && steps > 0; number++) {
        if (ownership->links[number].path_step || walker->search->interrupted)
            continue;
        struct graph_node node = {heap_advance(&iterator, number).range, number};
        struct plan *plan = walker_word(walker, node.range.start) - 1 < MAX_REFERENCES &&
                                    walker_word(walker, node.range.start + 8) - 1 < MAX_REFERENCES
                                ? guess_type(walker, node, &types, &steps)
                                : NULL;
        if (plan && try_guess(walker, node, plan))
            add_cycle(walker, &indexes, true);
    }
    VECTOR_DEINIT(&types);
    return indexes.count;
}

static int compare_cycles(const void *left, const void *right)
{
    return COMPARE(((const struct cycle *)right)->bytes, ((const struct cycle *)left)->bytes);
}

void lost_find_types(struct walker *walker)
{
    struct ownership *ownership = walker->ownership;
    walker->is_lost = true;
    bool has_rust_cycles = walk_rust_cycles(walker);
    if (walk_classes(walker, true)) {
        walk_lost_block(walker, true);
        walk_classes(walker, false);
    } else if (!has_rust_cycles) {
        return;
    }
    VECTOR_SORT(&ownership->cycles, compare_cycles);
    ownership_forget_lost(ownership);
}
