/*
 * An event loop has many ways to the program's data, through its timers and sockets. The locals of
 * the program's coroutines name that data better, so the search takes those coroutines first.
 */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_COROUTINES_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_COROUTINES_H

#include "inspector/runtime/cpython/heap/heap.h"

/* Follows the program's coroutines that are near the objects in STARTS, which must be live. */
void coroutines_follow_near(struct python_heap *heap, const number_list *starts);

#endif
