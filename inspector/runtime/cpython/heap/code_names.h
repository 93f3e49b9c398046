/* Gathers the names that the code objects use. Any other attribute's name may be data. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_CODE_NAMES_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_CODE_NAMES_H

#include "inspector/runtime/cpython/heap/heap.h"

/* Fills in the heap's `source_names`. */
void code_names_find(struct python_heap *heap);

#endif
