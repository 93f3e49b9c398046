/* The Java heap behind the managed_heap interface, which is all that other folders see. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_TABLE_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_TABLE_H

#include "inspector/runtime/runtime.h"

struct managed_heap *jvm_open_heap(const struct runtime_instance *instance,
                                   const thread_area_list *threads, const runtime_area_list *areas,
                                   struct reference_sink sink);

#endif
