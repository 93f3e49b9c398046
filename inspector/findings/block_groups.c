#include "inspector/findings/block_groups.h"

#include "base/bitmap.h"
#include "base/progress.h"

enum { PROGRESS_STEP = 1 << 16 };

struct selection {
    struct model *model;
    const struct block_filter *filter;
    bool wants_type;
    struct heap_iterator iterator;
    uint32_t next;
};

static struct selection select_blocks(struct model *model, const struct block_filter *filter,
                                      bool wants_type)
{
    progress_begin("Counting blocks", model->blocks->block_count);
    return (struct selection){model, filter, wants_type || filter->type,
                              heap_iterate(model->blocks), 0};
}

static bool next_block(struct selection *selection, struct block *block, uint32_t *type)
{
    const struct model *model = selection->model;
    const struct block_filter *filter = selection->filter;
    bool is_of_lost = filter->owner != ANY_OWNER && filter->owner == model->ownership->lost_owner;
    while ((selection->next = is_of_lost
                                  ? ownership_next_unreached(model->ownership, selection->next)
                                  : selection->next) < model->blocks->block_count) {
        uint32_t number = selection->next++;
        if (number % PROGRESS_STEP == 0 && !progress_advance(number ? PROGRESS_STEP : 0))
            return false;
        if (filter->owner != ANY_OWNER &&
            ownership_owner_of(model->ownership, number) != filter->owner)
            continue;
        if (filter->skipped && bitmap_test(filter->skipped, number))
            continue;
        *block = heap_advance(&selection->iterator, number);
        if (range_size(block->range) < filter->smallest ||
            range_size(block->range) > filter->largest)
            continue;
        *type = selection->wants_type ? ownership_type_of(model->ownership, model->types,
                                                          &selection->iterator.cursor, block)
                                      : TYPE_NONE;
        if (!filter->type ||
            (*type != TYPE_NONE && strstr(types_name(model->types, *type), filter->type)))
            return true;
    }
    return false;
}

static void count_block(struct block_group *group, struct range block, uint64_t resident,
                        bool direct)
{
    if (!group->blocks || (direct && !group->direct_blocks))
        group->example = block.start;
    group->blocks++;
    group->bytes += range_size(block);
    group->resident_bytes += resident;
    group->direct_blocks += direct;
    group->direct_bytes += direct ? range_size(block) : 0;
}

static int compare_groups(const void *left, const void *right)
{
    const struct block_group *first = left, *second = right;
    int order = COMPARE(second->bytes, first->bytes);
    return order ? order : COMPARE(first->example, second->example);
}

static uint64_t group_key(const struct block_group *group)
{
    if (group->stack != NO_STACK)
        return UINT64_C(1) << 63 | group->stack;
    return (group->size & UINT64_MAX >> 25) << 24 ^ group->type ^ (uint64_t)group->arena << 32;
}

struct error *block_groups_count(struct model *model, const struct block_filter *filter,
                                 unsigned grouping, struct block_groups *out)
{
    *out = (struct block_groups){0};
    CLEANUP(map_deinit) struct map indexes = {0};
    struct selection selection = select_blocks(model, filter, grouping & GROUP_BY_TYPE);
    struct block block;
    for (uint32_t type; next_block(&selection, &block, &type);) {
        struct block_group key = {
            .size = grouping & GROUP_BY_SIZE ? range_size(block.range) : 0,
            .type = grouping & GROUP_BY_TYPE ? type : TYPE_NONE,
            .arena = grouping & GROUP_BY_ARENA ? block.arena : 0,
            .stack = grouping & GROUP_BY_STACK
                         ? allocations_stack_of(&model->allocations, block.range.start)
                         : NO_STACK};
        uint32_t index = map_get(&indexes, group_key(&key));
        if (index == MAP_ABSENT) {
            map_put(&indexes, group_key(&key), index = (uint32_t)out->groups.count);
            VECTOR_PUSH(&out->groups, key);
        }
        uint64_t resident = cursor_resident_bytes(&selection.iterator.cursor, block.range);
        bool direct =
            filter->owner != ANY_OWNER && model->ownership->links[block.number].holder == NO_HOLDER;
        struct block_group *group = &out->groups.items[index];
        group->size = group->size == key.size ? key.size : 0;
        group->type = group->type == key.type ? key.type : TYPE_NONE;
        count_block(group, block.range, resident, direct);
        count_block(&out->total, block.range, resident, direct);
    }
    VECTOR_SORT(&out->groups, compare_groups);
    return progress_end();
}

void block_groups_deinit(struct block_groups *block_groups)
{
    VECTOR_DEINIT(&block_groups->groups);
}

static int compare_sizes(const void *left, const void *right)
{
    return COMPARE(((const struct block_group *)right)->size,
                   ((const struct block_group *)left)->size);
}

struct error *block_groups_list(struct model *model, const struct block_filter *filter,
                                uint64_t count, uint64_t **out)
{
    /* A counting sort: sizes are few, and it needs no memory beyond the list. */
    CLEANUP(block_groups_deinit) struct block_groups sizes;
    TRY(block_groups_count(model, filter, GROUP_BY_SIZE, &sizes));
    VECTOR_SORT(&sizes.groups, compare_sizes);
    CLEANUP(map_deinit) struct map next_slots = {0};
    uint32_t slot = 0;
    VECTOR_EACH (group, &sizes.groups) {
        map_put(&next_slots, group->size, slot);
        slot += (uint32_t)group->blocks;
    }
    void *memory;
    TRY(workspace_allocate(model->snapshot->workspace, count * sizeof **out, &memory));
    *out = memory;
    struct selection selection = select_blocks(model, filter, false);
    struct block block;
    for (uint32_t type; next_block(&selection, &block, &type);) {
        slot = map_get(&next_slots, range_size(block.range));
        map_put(&next_slots, range_size(block.range), slot + 1);
        (*out)[slot] = block.range.start;
    }
    return progress_end();
}

void block_group_add(struct block_group *sum, const struct block_group *more)
{
    sum->blocks += more->blocks;
    sum->bytes += more->bytes;
    sum->resident_bytes += more->resident_bytes;
    sum->direct_blocks += more->direct_blocks;
    sum->direct_bytes += more->direct_bytes;
}
