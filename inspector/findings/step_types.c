#include "inspector/findings/step_types.h"

static int compare_entries(const void *left, const void *right)
{
    const struct step_type *first = left, *second = right;
    int order = COMPARE(first->step, second->step);
    order = order ? order : COMPARE(second->bytes, first->bytes);
    return order ? order : COMPARE(first->type, second->type);
}

void step_types_count(const struct ownership *ownership, step_type_list *out)
{
    const struct heap *heap = ownership->graph.heap;
    struct heap_iterator iterator = heap_iterate(heap);
    CLEANUP(map_deinit) struct map indexes = {0};
    for (uint32_t node = 0; ownership->block_types && node < heap->block_count; node++) {
        uint32_t step = ownership->links[node].path_step;
        if (!ownership->path_tree.list.items[step].is_typed)
            continue;
        struct block block = heap_advance(&iterator, node);
        uint32_t type = ownership_type_of(ownership, ownership->types, &iterator.cursor, &block);
        if (type == TYPE_NONE)
            continue;
        uint32_t index = map_get(&indexes, (uint64_t)step << 32 | type);
        if (index == MAP_ABSENT) {
            map_put(&indexes, (uint64_t)step << 32 | type, index = (uint32_t)out->count);
            VECTOR_PUSH(out, (struct step_type){step, .type = type});
        }
        struct step_type *entry = &out->items[index];
        entry->blocks++;
        entry->bytes += range_size(block.range);
        entry->resident_bytes += snapshot_resident_bytes(heap->snapshot, block.range);
    }
    VECTOR_SORT(out, compare_entries);
}

size_t step_types_find(const step_type_list *list, uint32_t step)
{
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->items[middle].step < step)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
