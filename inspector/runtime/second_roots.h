/*
 * Finds the roots that also reach most of what another root has got. Cutting only one of the two
 * would free nothing. A search notes some references to objects that were already marked. If those
 * from one root lead to most objects of a group, that root reaches all that is below the group.
 */
#ifndef INSPECTOR_RUNTIME_SECOND_ROOTS_H
#define INSPECTOR_RUNTIME_SECOND_ROOTS_H

#include "inspector/runtime/managed_heap.h"

enum { SECOND_ROOTS_FEW = 1024, SECOND_ROOTS_MAX_REPEATS = 1 << 21 };

struct repeat {
    uint64_t object;
    uint32_t step; /* of the reference */
} __attribute__((packed));

typedef VECTOR(struct repeat) repeat_list;

/* One object in 128. */
static inline bool second_roots_is_sampled(uint64_t object)
{
    return object * UINT64_C(0x9e3779b97f4a7c15) >> 57 == 0;
}

/* COUNT is how often the same field has led to a marked object before. */
static inline void second_roots_note(repeat_list *repeats, struct repeat repeat, uint32_t count)
{
    const struct repeat *last = VECTOR_LAST(repeats);
    if ((count < SECOND_ROOTS_FEW || second_roots_is_sampled(repeat.object)) &&
        repeats->count < SECOND_ROOTS_MAX_REPEATS &&
        (!last || last->object != repeat.object || last->step != repeat.step))
        VECTOR_PUSH(repeats, repeat);
}

/* The objects of one type at one step. A search's own record of a group begins with this. */
struct marked_group {
    uint32_t step, parent; /* the parent is the group that has first led to it, or 0 */
    uint64_t objects, bytes, resident_bytes;
};

struct marked_objects {
    const void *groups; /* the first is unused. A parent comes before its children */
    size_t group_count, group_size;
    uint32_t count;
    /* Gives the address of an object, and its group or 0. */
    uint64_t (*find)(const void *context, uint32_t index, uint32_t *group);
    const void *context;
};

void second_roots_find(struct managed_heap *heap, const struct marked_objects *marked,
                       const repeat_list *repeats);

#endif
