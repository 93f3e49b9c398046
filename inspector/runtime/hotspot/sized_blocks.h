/*
 * The blocks of a JVM whose allocator cannot be walked, as far as their holders state their sizes:
 * direct buffers, and zlib's streams.
 */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_SIZED_BLOCKS_H
#define INSPECTOR_RUNTIME_HOTSPOT_SIZED_BLOCKS_H

#include "inspector/runtime/managed_heap.h"

struct error *sized_blocks_find(struct managed_heap *heap, range_list *out);

#endif
