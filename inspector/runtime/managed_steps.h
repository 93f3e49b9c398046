/* Builds the steps of a managed heap. Paths that are alike share their steps. */
#ifndef INSPECTOR_RUNTIME_MANAGED_STEPS_H
#define INSPECTOR_RUNTIME_MANAGED_STEPS_H

#include "inspector/runtime/managed_heap.h"

enum { MANAGED_STEP_BITS = 20 };

void managed_steps_init(struct managed_heap *heap);
void managed_steps_deinit(struct managed_heap *heap);

/* These return a step, and add it if it is new. A new step inherits from its parent. */
uint32_t managed_steps_add(struct managed_heap *heap, uint32_t parent, const char *label);
uint32_t managed_steps_add_root(struct managed_heap *heap, enum managed_root kind,
                                const char *name);

/* Whether a path may go on below PARENT. Beyond the limits, the middle of a path is left out. */
bool managed_steps_have_room(const struct managed_heap *heap, uint32_t parent);

/* The step through a field of HOLDER, which may be NULL. A path that comes to the same field again
 * continues from the earlier step. */
uint32_t managed_steps_through(struct managed_heap *heap, uint32_t parent, const char *label,
                               const char *holder, bool is_of_elements);

/* Appends GROUP to the heap's groups, and counts it for its step. */
void managed_steps_count(struct managed_heap *heap, struct managed_group group);

/* Takes back all that has been counted. */
void managed_steps_forget(struct managed_heap *heap);

#endif
