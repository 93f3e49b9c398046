/* The first stage: the roots that Python's own records name, and the exact references from them. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_ROOTS_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_ROOTS_H

#include "inspector/runtime/cpython/heap/heap.h"

void roots_search_variables(struct python_heap *heap);

/* Moves the position to this part of what Python needs for itself. */
void roots_begin_own(struct python_heap *heap, const char *part);

#endif
