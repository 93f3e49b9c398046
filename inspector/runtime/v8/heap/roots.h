/*
 * The roots that have names from the source. V8 has no such roots: a file's variables live only
 * as long as one of its closures does. So the survey finds those that are live, and the search is
 * then kept from reaching them in any other way.
 */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_ROOTS_H
#define INSPECTOR_RUNTIME_V8_HEAP_ROOTS_H

#include "inspector/runtime/v8/heap/heap.h"

/* Picks the scopes, modules, timers and calls that get roots, and holds them back from the search.
 */
void js_roots_choose(struct js_heap *heap);

/* Each begins the roots of one origin, and follows them. */
void js_roots_add_variables(struct js_heap *heap, enum origin origin);
void js_roots_add_timers(struct js_heap *heap, enum origin origin);

/* Begins the root of a function's local variables. */
void js_roots_begin_locals(struct js_heap *heap, uint64_t shared);

/* The program's suspended calls. */
void js_roots_add_calls(struct js_heap *heap);

/* The properties of `globalThis`, and `process`. */
void js_roots_add_globals(struct js_heap *heap);

/* Gives all else that was held back to Node.js itself. */
void js_roots_release(struct js_heap *heap);

#endif
