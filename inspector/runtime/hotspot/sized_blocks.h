/* Finds direct buffers and zlib streams, whose sizes are known, in a JVM with an unknown malloc. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_SIZED_BLOCKS_H
#define INSPECTOR_RUNTIME_HOTSPOT_SIZED_BLOCKS_H

#include "inspector/runtime/managed_heap.h"

struct error *sized_blocks_find(struct managed_heap *heap, range_list *out);

#endif
