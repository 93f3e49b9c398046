/*
 * The search counts objects by group: those of one type at one step. An edge is one label at one
 * group. Each queued object carries its edge, so its step and group are mostly known at once.
 */
#ifndef INSPECTOR_RUNTIME_TRACING_GROUPS_H
#define INSPECTOR_RUNTIME_TRACING_GROUPS_H

#include "inspector/runtime/tracing/tracing.h"

/* TYPE may be NULL. The group is added if it is new, with the position as its parent. */
uint32_t traced_group_at(struct tracing *tracing, uint32_t step, const struct traced_type *type);

uint32_t traced_edge_slowly(struct tracing *tracing, uint32_t label);
uint32_t traced_group_slowly(struct tracing *tracing, uint32_t edge,
                             const struct traced_type *type);

static inline uint32_t *traced_recent_edge(struct tracing *tracing, uint32_t label)
{
    return &tracing->recent_edges[(tracing->position * 67 + label) % TRACING_RECENT_EDGES];
}

/* The edge with this label at the position. */
static inline uint32_t traced_edge(struct tracing *tracing, uint32_t label)
{
    uint32_t number = *traced_recent_edge(tracing, label);
    const struct traced_edge *edge = &tracing->edges.items[number];
    return edge->group == tracing->position && edge->label == label
               ? number
               : traced_edge_slowly(tracing, label);
}

/* The group of an object of this type that the edge leads to. */
static inline uint32_t traced_group(struct tracing *tracing, uint32_t number,
                                    const struct traced_type *type)
{
    const struct traced_edge *edge = &tracing->edges.items[number];
    return edge->last_type == type->number ? edge->last_group
                                           : traced_group_slowly(tracing, number, type);
}

/* The step that a field with this label at the position leads to. */
uint32_t traced_field_step(struct tracing *tracing, uint32_t label);

/* Gives the totals to the managed heap, and puts counts in the labels of collections. */
void traced_groups_publish(struct tracing *tracing);

#endif
