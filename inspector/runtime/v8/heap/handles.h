/* The roots that V8 keeps in native memory. V8 exports none of their tables, so each is found by
 * its layout from the isolate. */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_HANDLES_H
#define INSPECTOR_RUNTIME_V8_HEAP_HANDLES_H

#include "inspector/runtime/v8/heap/heap.h"

/* Finds the table of roots and the global handles. Returns false unless both pass their checks. */
bool js_handles_find(struct js_heap *heap, const struct v8_isolate *from, struct js_isolate *out);

/* A global handle is how native code keeps or watches an object. */
struct js_handle {
    uint64_t address, object;
    uint64_t parameter; /* where a weak one has the argument for its callback */
    bool is_strong;
};

void js_handles_each(struct js_heap *heap, const struct js_isolate *isolate,
                     void (*take)(struct js_heap *heap, const struct js_handle *handle));

/* Follows the table of roots, and the handles of the native code that is running. */
void js_follow_own_roots(struct js_heap *heap, const struct js_isolate *isolate);

/* Follows the isolate's other words that look like references to V8's internal objects. */
void js_guess_own_roots(struct js_heap *heap, const struct js_isolate *isolate);

/* The object that WORD refers to, or 0. WORD may be any number, or a stale reference. */
uint64_t js_guess(struct tracing *tracing, uint64_t word);

/* Follows each word of RANGE that refers to an object. None of them is stale. */
void js_follow_slots(struct js_heap *heap, uint32_t label, struct range range);

/* The items of a std::vector of words at ADDRESS. The range is empty if there is no such vector. */
struct range js_vector_at(struct js_heap *heap, uint64_t address);

#endif
