/* What each kind of object refers to. */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_VISIT_H
#define INSPECTOR_RUNTIME_V8_HEAP_VISIT_H

#include "inspector/runtime/v8/heap/heap.h"

/* The rule of the same name for the search. */
void js_visit(struct tracing *tracing, const struct traced_object *object);

#endif
