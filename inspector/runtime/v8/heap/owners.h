/* The names of roots, which also say in which worker they are. */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_OWNERS_H
#define INSPECTOR_RUNTIME_V8_HEAP_OWNERS_H

#include "inspector/runtime/v8/heap/heap.h"

/* This frees NAME. */
struct managed_step *js_begin_root(struct js_heap *heap, enum managed_root kind,
                                   const struct js_isolate *isolate, char *name);

/* Begins the root "NAME in PLACE". PLACE is FILE's short name, or a function in it. */
void js_begin_in_file(struct js_heap *heap, const struct js_isolate *isolate, const char *name,
                      const char *place, const char *file);

/* Begins the root of what Node.js and V8 need in the isolate. PART is its first step, or NULL. */
void js_begin_own_root(struct js_heap *heap, const struct js_isolate *isolate, const char *part);

#endif
