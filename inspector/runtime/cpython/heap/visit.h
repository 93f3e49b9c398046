/* The tracing rules for one object. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_VISIT_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_VISIT_H

#include "inspector/runtime/cpython/heap/heap.h"

void visit_object(struct tracing *tracing, const struct traced_object *object);
char *visit_show_value(struct tracing *tracing, const struct traced_object *object);

#endif
