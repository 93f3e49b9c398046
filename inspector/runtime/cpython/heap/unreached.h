/* The objects that no variable leads to: counting their references, and judging those that no
 * native memory holds either. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_UNREACHED_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_UNREACHED_H

#include "inspector/runtime/cpython/heap/heap.h"

/* The second stage. */
void unreached_count_references(struct python_heap *heap);

/* Makes roots of what is left: lost objects, cycles of garbage, and lost blocks of pymalloc's. */
void unreached_judge(struct python_heap *heap, doubt_list *doubts);

#endif
