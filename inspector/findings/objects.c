#include "inspector/findings/objects.h"

struct objects_usage objects_usage(const struct ownership *ownership)
{
    const struct managed_heap *heap = ownership ? ownership->references.heap : NULL;
    if (!heap || !heap->groups.count)
        return (struct objects_usage){0};
    const struct regions *regions = ownership->references.regions;
    const struct managed_usage *counted = &heap->usage;
    enum memory_kind kind = regions->managed->runtime->objects_kind;
    uint64_t resident = regions->ledger[kind] + counted->block_bytes;
    uint64_t used = regions->used_heap_bytes + counted->block_bytes;
    uint64_t marked = counted->live_bytes + counted->soft_bytes + counted->finalizable_bytes +
                      counted->garbage_bytes + counted->lost_bytes;
    uint64_t rest = resident - MIN(resident, marked), weak = MIN(rest, counted->weak_bytes);
    uint64_t free_bytes =
        regions->has_used_heap ? MIN(rest - weak, resident - MIN(resident, used)) : 0;
    return (struct objects_usage){.is_known = true,
                                  .has_free = regions->has_used_heap,
                                  .live_bytes = counted->live_bytes,
                                  .soft_bytes = counted->soft_bytes,
                                  .finalizable_bytes = counted->finalizable_bytes,
                                  .weak_bytes = weak,
                                  .garbage_bytes =
                                      rest - weak - free_bytes + counted->garbage_bytes,
                                  .free_bytes = free_bytes,
                                  .kind = kind,
                                  .lost_bytes = counted->lost_bytes,
                                  .owned_garbage_bytes = counted->garbage_bytes};
}

void objects_usage_add(struct objects_usage *sum, struct objects_usage more)
{
    sum->has_free = more.has_free && (sum->has_free || !sum->is_known);
    sum->is_known = true;
    sum->kind = more.kind;
    sum->live_bytes += more.live_bytes;
    sum->soft_bytes += more.soft_bytes;
    sum->finalizable_bytes += more.finalizable_bytes;
    sum->weak_bytes += more.weak_bytes;
    sum->garbage_bytes += more.garbage_bytes;
    sum->free_bytes += more.free_bytes;
    sum->lost_bytes += more.lost_bytes;
    if (!sum->has_free) {
        sum->garbage_bytes += sum->free_bytes;
        sum->free_bytes = 0;
    }
}

static int compare_groups(const void *left, const void *right)
{
    const struct object_group *first = left, *second = right;
    int order = COMPARE(second->bytes, first->bytes);
    order = order ? order : strcmp(first->type, second->type);
    return order ? order : COMPARE(first->step, second->step);
}

/* NUMBER is that of an entry of OUT, or of the next new one. */
static void add(object_group_list *out, uint32_t number, const struct managed_group *group)
{
    if (number == out->count)
        VECTOR_PUSH(out, (struct object_group){.type = group->type});
    struct object_group *sum = &out->items[number];
    sum->objects += group->objects;
    sum->bytes += group->bytes;
    sum->resident_bytes += group->resident_bytes;
    sum->step = group->bytes > sum->step_bytes ? group->step : sum->step;
    sum->step_bytes = MAX(sum->step_bytes, group->bytes);
}

void objects_count_types(const struct ownership *ownership, const uint8_t *wanted_steps,
                         object_group_list *out)
{
    const struct managed_heap *heap = ownership->references.heap;
    CLEANUP(names_deinit) struct names types = {0};
    VECTOR_EACH (group, &heap->groups)
        if (wanted_steps ? wanted_steps[ownership->claims->steps.items[group->step].path_step]
                         : heap->steps.items[group->step].kind != MANAGED_GARBAGE)
            add(out, names_intern(&types, group->type), group);
    VECTOR_SORT(out, compare_groups);
}

void objects_count_roots(const struct ownership *ownership, const char *type,
                         object_group_list *out)
{
    const struct managed_heap *heap = ownership->references.heap;
    CLEANUP(map_deinit) struct map numbers = {0};
    VECTOR_EACH (group, &heap->groups) {
        const struct managed_step *step = &heap->steps.items[group->step];
        if (step->kind == MANAGED_GARBAGE || strcmp(group->type, type) != 0)
            continue;
        if (map_get(&numbers, step->root) == MAP_ABSENT)
            map_put(&numbers, step->root, (uint32_t)out->count);
        add(out, map_get(&numbers, step->root), group);
    }
    VECTOR_SORT(out, compare_groups);
}

enum type_match objects_match_type(const char *type, const char *text)
{
    if (strcmp(type, text) == 0)
        return TYPE_MATCH_WHOLE;
    if (ends_with(type, text) && strchr(".$", type[strlen(type) - strlen(text) - 1]))
        return TYPE_MATCH_SHORT;
    return strstr(type, text) ? TYPE_MATCH_PART : TYPE_MATCH_NONE;
}

void objects_add_lost(struct model *model, const struct block_filter *filter,
                      struct block_groups *out)
{
    const struct ownership *ownership = model->ownership;
    const struct managed_heap *heap = ownership->references.heap;
    if (!heap || !heap->usage.lost_bytes || filter->smallest || filter->largest != UINT64_MAX)
        return;
    for (uint32_t i = 1; i < heap->steps.count; i++) {
        const struct managed_step *root = &heap->steps.items[i];
        if (root->parent || root->kind != MANAGED_LOST ||
            (filter->type && !strstr(root->type, filter->type)))
            continue;
        const struct tally *total =
            ownership_total(ownership, ownership->claims->steps.items[i].owner);
        const struct block_group group = {.type = names_intern(&model->types->names, root->type),
                                          .stack = NO_STACK,
                                          .blocks = total->objects + total->blocks,
                                          .bytes = total->bytes,
                                          .resident_bytes = total->resident_bytes,
                                          .direct_blocks = root->objects,
                                          .direct_bytes = root->bytes,
                                          .example = root->example};
        VECTOR_PUSH(&out->groups, group);
        block_group_add(&out->total, &group);
    }
}
