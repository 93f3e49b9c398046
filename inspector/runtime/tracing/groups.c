#include "inspector/runtime/tracing/groups.h"

#include "base/units.h"
#include "inspector/runtime/managed_steps.h"

struct traced_type *tracing_add_type(struct tracing *tracing, const char *name, void *layout)
{
    struct traced_type *type = xmalloc(sizeof *type);
    VECTOR_PUSH(&tracing->types, type);
    *type = (struct traced_type){names_keep(&tracing->base.labels, name), layout,
                                 .number = (uint32_t)tracing->types.count};
    return type;
}

uint32_t tracing_label(struct tracing *tracing, struct tracing_label label)
{
    AUTO_FREE char *key =
        format_text("%d %" PRIx64 " %p %s", label.way, label.hint, label.advice, label.text);
    uint32_t number = names_intern(&tracing->label_keys, key);
    if (number == tracing->labels.count) {
        label.text = names_keep(&tracing->base.labels, label.text);
        VECTOR_PUSH(&tracing->labels, label);
    }
    return number;
}

uint32_t traced_group_at(struct tracing *tracing, uint32_t step, const struct traced_type *type)
{
    uint64_t key = (uint64_t)step << 32 | (type ? type->number : 0);
    uint32_t number = map_get(&tracing->by_step_and_type, key);
    if (number != MAP_ABSENT)
        return number;
    map_put(&tracing->by_step_and_type, key, number = (uint32_t)tracing->groups.count);
    VECTOR_PUSH(&tracing->groups,
                (struct traced_group){{step, .parent = tracing->position}, .type = type});
    return number;
}

struct managed_step *tracing_begin_root(struct tracing *tracing, enum managed_root kind,
                                        const char *name)
{
    uint32_t root = managed_steps_add_root(&tracing->base, kind, name);
    tracing->object = tracing->position = 0;
    tracing->position = traced_group_at(tracing, root, NULL);
    return &tracing->base.steps.items[root];
}

uint32_t traced_edge_slowly(struct tracing *tracing, uint32_t label)
{
    uint64_t key = (uint64_t)tracing->position << 32 | label;
    uint32_t number = map_get(&tracing->edge_numbers, key);
    if (number == MAP_ABSENT) {
        map_put(&tracing->edge_numbers, key, number = (uint32_t)tracing->edges.count);
        VECTOR_PUSH(&tracing->edges, (struct traced_edge){tracing->position, .label = label});
    }
    return *traced_recent_edge(tracing, label) = number;
}

static uint32_t add_step(struct tracing *tracing, const struct tracing_label *label,
                         const char *text, bool is_of_elements)
{
    const struct traced_type *holder = tracing->groups.items[tracing->position].type;
    size_t known = tracing->base.steps.count;
    uint32_t step = managed_steps_through(&tracing->base, tracing_step(tracing), text,
                                          holder ? holder->name : NULL, is_of_elements);
    const char *advice = label->advice || !holder ? label->advice : holder->advice;
    if (step >= known && advice)
        tracing->base.steps.items[step].advice = advice;
    return step;
}

uint32_t traced_field_step(struct tracing *tracing, uint32_t label)
{
    const struct tracing_label *field = &tracing->labels.items[label];
    return field->way == WAY_FIELD ? add_step(tracing, field, field->text, false)
                                   : tracing_step(tracing);
}

void tracing_descend(struct tracing *tracing, uint32_t label)
{
    if (!tracing->observer)
        tracing->position = traced_group_at(tracing, traced_field_step(tracing, label), NULL);
}

static uint32_t find_group(struct tracing *tracing, struct traced_edge edge,
                           const struct traced_type *type)
{
    const struct tracing_label *label = &tracing->labels.items[edge.label];
    tracing->position = edge.group;
    /* The links of a list or a tree do not get their own steps. */
    bool is_link = tracing->groups.items[edge.group].type == type && !type->is_generic;
    uint32_t step = tracing_step(tracing);
    if (label->way == WAY_ELEMENT) {
        AUTO_FREE char *text = format_text("%s (%s)", label->text, type->name);
        step = add_step(tracing, label, text, true);
    } else if (!is_link) {
        step = traced_field_step(tracing, edge.label);
    }
    size_t known = tracing->groups.count;
    uint32_t number = traced_group_at(tracing, step, type);
    struct traced_group *group = &tracing->groups.items[number];
    group->hint = number >= known ? label->hint : group->hint;
    group->noun = label->way == WAY_ELEMENT ? label->text : group->noun;
    return number;
}

uint32_t traced_group_slowly(struct tracing *tracing, uint32_t edge, const struct traced_type *type)
{
    uint64_t key = (uint64_t)edge << 32 | type->number;
    uint32_t group = map_get(&tracing->by_edge_and_type, key);
    if (group == MAP_ABSENT)
        map_put(&tracing->by_edge_and_type, key,
                group = find_group(tracing, tracing->edges.items[edge], type));
    tracing->edges.items[edge].last_type = type->number;
    return tracing->edges.items[edge].last_group = group;
}

static uint64_t *usage_of(struct managed_heap *heap, uint32_t step)
{
    enum managed_root kind = heap->steps.items[step].kind;
    return kind == MANAGED_GARBAGE ? &heap->usage.garbage_bytes
           : kind == MANAGED_LOST  ? &heap->usage.lost_bytes
                                   : &heap->usage.live_bytes;
}

void traced_groups_publish(struct tracing *tracing)
{
    struct managed_heap *heap = &tracing->base;
    AUTO_FREE uint64_t *elements = xcalloc(heap->steps.count, sizeof *elements);
    VECTOR_EACH (group, &tracing->groups) {
        const struct marked_group *marked = &group->marked;
        if (!group->type)
            continue;
        managed_steps_count(heap,
                            (struct managed_group){marked->step, group->type->name, marked->objects,
                                                   marked->bytes, marked->resident_bytes});
        *usage_of(heap, marked->step) += marked->resident_bytes;
        elements[marked->step] += group->elements;
    }
    VECTOR_EACH (group, &tracing->groups) {
        struct managed_step *step = &heap->steps.items[group->marked.step];
        uint64_t *count = &elements[group->marked.step];
        if (!group->type || !group->elements || !step->is_of_elements || !*count)
            continue;
        AUTO_FREE char *label =
            format_text("%s (%s)", units_of(*count, group->noun).text, group->type->name);
        step->label = names_keep(&heap->labels, label);
        *count = 0;
    }
}
