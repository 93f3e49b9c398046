/* Follows what functions, generators and frames hold. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_FRAMES_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_FRAMES_H

#include "inspector/runtime/cpython/heap/heap.h"

/* Whether a function has variables of its own: a closure, attributes, or a default value that can
 * change. */
bool frames_function_has_state(struct python_heap *heap, uint64_t function);

void frames_visit_function(struct python_heap *heap, const struct traced_object *function);
void frames_visit_frame_object(struct python_heap *heap, const struct traced_object *frame);
void frames_visit_generator(struct python_heap *heap, const struct traced_object *generator);

/* The record of its frame, or 0. That of a finished generator may be stale. */
uint64_t frames_of_generator(const struct python *python, uint64_t generator);

/* The rest takes the interpreter's record of a frame, which up to 3.10 is the object itself. */

/* The address of a local. After the last one comes the stack of values. */
static inline uint64_t frames_local(const struct python_heap *heap, uint64_t frame, uint64_t index)
{
    return frame + heap->python->vm.layout.frame.locals + 8 * index;
}

/* Whether its code is the program's own, and no library's. */
bool frames_is_of_program(struct python_heap *heap, uint64_t frame);

/* Makes a root of each local. */
void frames_add_roots(struct python_heap *heap, uint64_t frame, const char *advice);

/* Follows all that a running frame holds besides its locals and its stack of values. */
void frames_follow_rest(struct python_heap *heap, uint64_t frame);

uint64_t frames_globals(const struct python_heap *heap, uint64_t frame);

#endif
