#include "inspector/findings/pinning.h"

struct counter {
    struct pinning *pinning;
    const struct ownership *ownership; /* NULL if the owners are not known */
    struct map sizes, owners;
};

static void add(struct pinning_group *group, struct range block, uint64_t pinned_bytes)
{
    group->blocks++;
    group->bytes += range_size(block);
    group->pinned_bytes += pinned_bytes;
}

static struct pinning_group *find_group(pinning_group_list *groups, struct map *indexes,
                                        uint64_t key)
{
    uint32_t index = map_get(indexes, key);
    if (index == MAP_ABSENT) {
        map_put(indexes, key, index = (uint32_t)groups->count);
        VECTOR_PUSH(groups, (struct pinning_group){.key = key});
    }
    return &groups->items[index];
}

static void count_block(struct counter *counter, const struct block *block, uint64_t pinned_bytes)
{
    struct pinning *pinning = counter->pinning;
    add(&pinning->total, block->range, pinned_bytes);
    add(find_group(&pinning->by_size, &counter->sizes, range_size(block->range)), block->range,
        pinned_bytes);
    if (counter->ownership)
        add(find_group(&pinning->by_owner, &counter->owners,
                       ownership_owner_of(counter->ownership, block->number)),
            block->range, pinned_bytes);
}

/* A slab is pinned as a whole, so there the last block also pins what is above it. */
static void count_run(struct counter *counter, struct heap_iterator *iterator,
                      const struct heap_run *run)
{
    const struct heap *heap = iterator->heap;
    uint64_t free_start = run->range.start;
    for (uint32_t i = 0; i < run->block_count; i++) {
        struct block block = heap_advance(iterator, run->first_block + i);
        struct range below = {free_start, MAX(free_start, block.range.start)};
        struct range above = {block.range.end, i + 1 == run->block_count && !run->has_long_blocks
                                                   ? run->range.end
                                                   : block.range.end};
        free_start = block.range.end;
        if (range_size(below) + range_size(above) <=
                MAX(range_size(block.range), run->has_long_blocks ? 32 : 0) ||
            RANGE_OVERLAPS(&heap->unwalked, below))
            continue;
        uint64_t pinned = snapshot_resident_bytes(heap->snapshot, below) +
                          snapshot_resident_bytes(heap->snapshot, above);
        if (pinned > range_size(block.range))
            count_block(counter, &block, pinned);
    }
}

static int compare_groups(const void *left, const void *right)
{
    const struct pinning_group *first = left, *second = right;
    int order = COMPARE(second->pinned_bytes, first->pinned_bytes);
    return order ? order : COMPARE(first->key, second->key);
}

void pinning_init(struct pinning *pinning, const struct model *model, bool with_owners)
{
    const struct heap *heap = model->heap;
    *pinning = (struct pinning){0};
    if (heap->totals.free_resident_bytes < MAX(MIB, heap->totals.resident_bytes / 10))
        return;
    struct counter counter = {pinning, .ownership = with_owners ? model->ownership : NULL};
    struct heap_iterator iterator = heap_iterate(heap);
    VECTOR_EACH (run, &heap->runs)
        count_run(&counter, &iterator, run);
    VECTOR_SORT(&pinning->by_size, compare_groups);
    VECTOR_SORT(&pinning->by_owner, compare_groups);
    map_deinit(&counter.sizes);
    map_deinit(&counter.owners);
}

void pinning_deinit(struct pinning *pinning)
{
    VECTOR_DEINIT(&pinning->by_size);
    VECTOR_DEINIT(&pinning->by_owner);
}
