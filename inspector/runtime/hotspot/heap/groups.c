#include "inspector/runtime/hotspot/heap/groups.h"

#include "base/units.h"

void groups_init(struct groups *groups, struct holders *holders)
{
    *groups = (struct groups){.holders = holders};
    VECTOR_PUSH(&groups->list, (struct group){0});
}

void groups_deinit(struct groups *groups)
{
    VECTOR_DEINIT(&groups->edges);
    VECTOR_DEINIT(&groups->list);
    map_deinit(&groups->by_step_and_shape);
    map_deinit(&groups->by_edge_and_shape);
}

uint32_t groups_add_edge(struct groups *groups, uint32_t step, uint32_t parent)
{
    VECTOR_PUSH(&groups->edges, (struct edge){.step = step, .group = parent});
    return (uint32_t)groups->edges.count - 1;
}

static uint32_t find_group(struct groups *groups, uint32_t step, const struct shape *shape,
                           uint32_t parent)
{
    uint64_t key = (uint64_t)step << 32 | shape->number;
    uint32_t number = map_get(&groups->by_step_and_shape, key);
    if (number != MAP_ABSENT)
        return number;
    map_put(&groups->by_step_and_shape, key, number = (uint32_t)groups->list.count);
    VECTOR_PUSH(&groups->list, (struct group){.marked = {step, .parent = parent},
                                              shape,
                                              .first_edge = (uint32_t)groups->edges.count});
    VECTOR_EACH (field, &shape->references)
        VECTOR_PUSH(&groups->edges, (struct edge){{shape, field}, step, .group = number});
    VECTOR_PUSH(&groups->edges, (struct edge){{shape, NULL}, step, .group = number});
    return number;
}

uint32_t groups_find_slowly(struct groups *groups, uint32_t number, const struct shape *shape)
{
    uint64_t key = (uint64_t)number << 32 | shape->number;
    uint32_t group = map_get(&groups->by_edge_and_shape, key);
    if (group == MAP_ABSENT) {
        struct edge edge = groups->edges.items[number];
        uint32_t step = edge.from.shape ? holders_step(groups->holders, edge.step, edge.from, shape)
                                        : edge.step;
        map_put(&groups->by_edge_and_shape, key,
                group = find_group(groups, step, shape, edge.group));
    }
    groups->edges.items[number].last_shape = shape;
    return groups->edges.items[number].last_group = group;
}

void groups_publish(const struct groups *groups)
{
    struct holders *holders = groups->holders;
    struct managed_step *steps = holders->base.steps.items;
    AUTO_FREE uint64_t *elements = xcalloc(holders->base.steps.count, sizeof *elements);
    VECTOR_EACH (group, &groups->list) {
        if (!group->objects)
            continue;
        const struct managed_step *step = &steps[group->step];
        if (step->is_of_elements && strcmp(step->label, group->shape->short_name) == 0)
            elements[group->step] += group->objects;
        managed_steps_count(&holders->base,
                            (struct managed_group){group->step, group->shape->source_name,
                                                   group->objects, group->bytes,
                                                   group->resident_bytes});
    }
    for (size_t i = 1; i < holders->base.steps.count; i++) {
        AUTO_FREE char *label =
            steps[i].is_of_elements
                ? format_text("%s (%s)", units_of(elements[i], "element").text, steps[i].label)
                : NULL;
        steps[i].label = label ? names_keep(&holders->base.labels, label) : steps[i].label;
    }
}
