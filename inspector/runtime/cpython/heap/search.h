/* CPython's managed heap, for the runtime's table. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_SEARCH_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_SEARCH_H

#include "inspector/runtime/runtime.h"

struct managed_heap *python_open_heap(const struct runtime_instance *instance,
                                      const thread_area_list *threads,
                                      const runtime_area_list *areas, struct reference_sink sink);

/* Says whose objects keep the arenas that are nearly empty. */
void python_explain_free_space(const struct managed_heap *managed, string_list *detail);

#endif
