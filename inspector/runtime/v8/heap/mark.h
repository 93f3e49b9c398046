/* The JavaScript heaps of a process, as one managed heap. */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_MARK_H
#define INSPECTOR_RUNTIME_V8_HEAP_MARK_H

#include "inspector/runtime/runtime.h"

struct managed_heap *js_open_heap(const struct runtime_instance *instance,
                                  const thread_area_list *threads, const runtime_area_list *areas,
                                  struct reference_sink sink);

#endif
