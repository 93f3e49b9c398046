/* The native memory that objects hold, and that of dead objects. */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_NATIVE_H
#define INSPECTOR_RUNTIME_V8_HEAP_NATIVE_H

#include "inspector/runtime/v8/heap/heap.h"

/* These give the memory to the object at the search's position. */
void js_hold_buffer(struct js_heap *heap, uint64_t buffer);
void js_hold_string(struct js_heap *heap, struct range string);
void js_hold_fields(struct js_heap *heap, struct range fields);
void js_hold_messages(struct js_heap *heap, struct range fields); /* of a MessagePort */

/* Whether the object stands for one of Node's C++ objects, which keeps it with HANDLE. */
bool js_is_wrapper(struct js_heap *heap, uint64_t object, uint64_t handle);

/* Gives V8's own blocks to Node.js itself, so that no object's native memory
 * leads into them by a stale pointer. */
void js_hold_own_blocks(struct js_heap *heap);

/* Makes roots of garbage for what only dead objects hold. Call this when all else is marked. */
void js_hold_garbage(struct js_heap *heap);

#endif
