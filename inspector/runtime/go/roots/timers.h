/* The timers that have not fired yet, as roots. */
#ifndef INSPECTOR_RUNTIME_GO_ROOTS_TIMERS_H
#define INSPECTOR_RUNTIME_GO_ROOTS_TIMERS_H

#include "inspector/runtime/go/heap/heap.h"

/* Appends the records of the scheduler's processors, each of which has a heap of timers. */
void go_find_processors(struct go_heap *heap, number_list *out);

void go_mark_timers(struct go_heap *heap, const number_list *processors);

#endif
