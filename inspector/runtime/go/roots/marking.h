/* The Go heap as a managed heap: the order of its roots, and the checks of the result. */
#ifndef INSPECTOR_RUNTIME_GO_ROOTS_MARKING_H
#define INSPECTOR_RUNTIME_GO_ROOTS_MARKING_H

#include "inspector/runtime/runtime.h"

struct managed_heap *go_open_heap(const struct runtime_instance *instance,
                                  const thread_area_list *threads, const runtime_area_list *areas,
                                  struct reference_sink sink);

#endif
