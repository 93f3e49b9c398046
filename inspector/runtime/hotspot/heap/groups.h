/*
 * The search counts objects by group: those of one class at one step. An edge is one field of one
 * group. Each queued object carries its edge, so finding its step and group takes no lookup.
 */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_GROUPS_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_GROUPS_H

#include "inspector/runtime/hotspot/heap/holders.h"
#include "inspector/runtime/second_roots.h"

struct edge {
    struct holder_field from; /* without a shape, the edge leads to `step` itself */
    uint32_t step, group;     /* that it begins at; the group is 0 for a root */
    const struct shape *last_shape;
    uint32_t last_group; /* of the last object that it has led to, which had that shape */
    uint32_t repeats;    /* how often it has led to an object that was marked already */
};

struct group {
    union {
        struct marked_group marked;
        struct {
            uint32_t step, parent;
            uint64_t objects, bytes, resident_bytes;
        };
    };
    const struct shape *shape;
    /* It has an edge for each reference field, and then one for its elements or its referent. */
    uint32_t first_edge;
};

struct groups {
    struct holders *holders;
    VECTOR(struct edge) edges;
    VECTOR(struct group) list; /* the first is unused. A parent comes before its children */
    struct map by_step_and_shape, by_edge_and_shape;
};

void groups_init(struct groups *groups, struct holders *holders);
void groups_deinit(struct groups *groups);

/* A new edge that leads to STEP. PARENT is the group that it comes from, or 0. */
uint32_t groups_add_edge(struct groups *groups, uint32_t step, uint32_t parent);

uint32_t groups_find_slowly(struct groups *groups, uint32_t number, const struct shape *shape);

/* The group of an object of this shape that the edge leads to. */
static inline uint32_t groups_find(struct groups *groups, uint32_t number,
                                   const struct shape *shape)
{
    const struct edge *edge = &groups->edges.items[number];
    return edge->last_shape == shape ? edge->last_group : groups_find_slowly(groups, number, shape);
}

/* The edge to a group's elements, frames or referent. */
static inline uint32_t groups_last_edge(const struct groups *groups, uint32_t number)
{
    const struct group *group = &groups->list.items[number];
    return group->first_edge + (uint32_t)group->shape->references.count;
}

/* Gives the totals to the managed heap's steps and groups, and counts in the collections' labels.
 */
void groups_publish(const struct groups *groups);

#endif
