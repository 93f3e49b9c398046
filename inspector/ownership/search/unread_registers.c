#include "inspector/ownership/search/unread_registers.h"

enum { FAR_HEAVIER = 16 };

static size_t count_unread(const struct snapshot *snapshot)
{
    const struct processor *processor = snapshot->processor;
    size_t count = 0;
    VECTOR_EACH (thread, &snapshot->threads) {
        uint64_t live = thread->in_syscall ? processor->preserved_registers
                                           : registers_all(processor->register_count);
        count += (size_t)__builtin_popcountll(live & ~thread->registers.known);
    }
    return count;
}

static bool is_lost(const struct ownership *ownership, uint32_t node)
{
    return ownership_owner_of(ownership, node) == ownership->lost_owner;
}

/* If more groups begin with one size than there are unread registers, that size is a leak. */
static void find_rare_groups(const struct ownership *ownership, size_t unread, lost_group_list *out)
{
    const struct heap *heap = ownership->graph.heap;
    CLEANUP(map_deinit) struct map groups_by_size = {0};
    for (int is_counted = 0; is_counted <= 1; is_counted++) {
        struct heap_iterator iterator = heap_iterate(heap);
        for (uint32_t node = 0; node < heap->block_count; node++) {
            if (ownership->links[node].holder != NO_HOLDER || !is_lost(ownership, node))
                continue;
            struct range block = heap_advance(&iterator, node).range;
            uint32_t count = map_get(&groups_by_size, range_size(block));
            if (!is_counted)
                map_put(&groups_by_size, range_size(block), count == MAP_ABSENT ? 1 : count + 1);
            else if (count <= unread)
                VECTOR_PUSH(out, (struct lost_group){node, block.start, 0});
        }
    }
}

/* This shortens the chain for the next time, since a lost list may have millions of blocks. */
static uint32_t find_first_of_group(struct link *links, uint32_t node)
{
    uint32_t first = node;
    while (links[first].holder != NO_HOLDER)
        first = links[first].holder;
    for (uint32_t next; node != first; node = next) {
        next = links[node].holder;
        links[node].holder = first;
    }
    return first;
}

static void weigh_groups(struct ownership *ownership, lost_group_list *groups)
{
    const struct heap *heap = ownership->graph.heap;
    CLEANUP(map_deinit) struct map by_node = {0};
    for (uint32_t i = 0; i < groups->count; i++)
        map_put(&by_node, groups->items[i].node, i);
    struct heap_iterator iterator = heap_iterate(heap);
    for (uint32_t node = 0; node < heap->block_count; node++) {
        uint32_t index = is_lost(ownership, node)
                             ? map_get(&by_node, find_first_of_group(ownership->links, node))
                             : MAP_ABSENT;
        if (index != MAP_ABSENT)
            groups->items[index].bytes += range_size(heap_advance(&iterator, node).range);
    }
}

static int compare_heaviest_first(const void *left, const void *right)
{
    const struct lost_group *first = left, *second = right;
    int order = COMPARE(second->bytes, first->bytes);
    return order ? order : COMPARE(first->node, second->node);
}

void unread_registers_find_groups(struct ownership *ownership, lost_group_list *out)
{
    size_t unread = count_unread(ownership->graph.heap->snapshot);
    if (!unread || !ownership_proves_loss(ownership))
        return;
    find_rare_groups(ownership, unread, out);
    if (out->count <= unread)
        return;
    /*
     * At least one of them is a leak, and so are similar ones. Only far heavier groups are in
     * doubt.
     */
    weigh_groups(ownership, out);
    VECTOR_SORT(out, compare_heaviest_first);
    uint64_t leaked = out->items[unread].bytes;
    out->count = 0;
    while (out->items[out->count].bytes > FAR_HEAVIER * leaked)
        out->count++;
}
