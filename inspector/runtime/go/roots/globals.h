/* The globals as roots. */
#ifndef INSPECTOR_RUNTIME_GO_ROOTS_GLOBALS_H
#define INSPECTOR_RUNTIME_GO_ROOTS_GLOBALS_H

#include "inspector/runtime/go/heap/heap.h"

#define GO_RUNTIME_ROOT "the Go runtime itself"

struct go_globals *go_globals_create(struct go_heap *heap);
void go_globals_destroy(struct go_globals *globals);

/* Searches from those of one origin. The runtime's must come last, as they lead to everything. */
void go_mark_globals(struct go_globals *globals, enum go_origin origin);

#endif
