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

static void add_cycle(struct walker *walker, struct map *indexes, uint64_t bytes)
{
    struct ownership *ownership = walker->ownership;
    uint64_t key = key_of_cycle(walker, walker->closing_step);
    if (map_get(indexes, key) == MAP_ABSENT) {
        map_put(indexes, key, (uint32_t)ownership->cycles.count);
        VECTOR_PUSH(&ownership->cycles, (struct cycle){.step = walker->closing_step});
    }
    struct cycle *cycle = &ownership->cycles.items[map_get(indexes, key)];
    cycle->count++;
    cycle->bytes += bytes;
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
        ownership->links[node] = (struct link){root, NO_HOLDER};
        walker->cycle_start = only_counted ? block.start : 0;
        walker->closing_step = 0;
        walker->claimed_bytes = range_size(block);
        walk_lost_block(walker, !only_counted);
        if (walker->closing_step)
            add_cycle(walker, &indexes, walker->claimed_bytes);
    }
    return has_any;
}

static int compare_cycles(const void *left, const void *right)
{
    return COMPARE(((const struct cycle *)right)->bytes, ((const struct cycle *)left)->bytes);
}

void lost_find_types(struct walker *walker)
{
    struct ownership *ownership = walker->ownership;
    walker->is_lost = true;
    if (!walk_classes(walker, true))
        return;
    walk_lost_block(walker, true);
    walk_classes(walker, false);
    VECTOR_SORT(&ownership->cycles, compare_cycles);
    ownership_forget_lost(ownership);
}
