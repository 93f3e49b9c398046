/* The third stage: the objects that only native memory leads to. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_NATIVE_ROOTS_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_NATIVE_ROOTS_H

#include "inspector/runtime/cpython/heap/heap.h"

/* Keeps paths through native memory out of the interpreters' own records, which lead to much. */
void native_roots_prepare(struct python_heap *heap);

/* Afterwards, no memory that was copied points at an unmarked object with a count to spare, except
 * for the memory of other unmarked objects. */
void native_roots_search(struct python_heap *heap);

#endif
