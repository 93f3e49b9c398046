/*
 * Non-generational ZGC maps its heap three times. An address is a high bit, which picks the view,
 * and an offset. A busy heap is resident in every view, and one copy of each page is enough.
 */
#ifndef INSPECTOR_TARGET_LIVE_HEAP_VIEWS_H
#define INSPECTOR_TARGET_LIVE_HEAP_VIEWS_H

#include "inspector/target/live/copier.h"

/* Removes from COPIES the pages that a higher view also has, and records them as missing. */
void heap_views_drop_repeats(struct snapshot *snapshot, copy_list *copies);

/* How many of the resident bytes of these mappings must be repeats. */
uint64_t heap_views_repeated_bytes(const mapping_list *mappings);

#endif
