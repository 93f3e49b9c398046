/* Searches a process's page tables in pieces, on every core. While the kernel reads one piece, the
 * process cannot map or unmap memory. */
#ifndef INSPECTOR_TARGET_LIVE_TRACK_PIECES_H
#define INSPECTOR_TARGET_LIVE_TRACK_PIECES_H

#include "inspector/target/system/mapping.h"

/* The memory whose every change goes through the process's own page tables. */
void pieces_list_trackable(const mapping_list *mappings, range_list *out);

/* The heaps that are never given to mremap: glibc's own, and BULK, which is a runtime's. */
void pieces_list_fixed(const mapping_list *mappings, struct range bulk, range_list *out);

typedef void piece_search(void *context, struct range piece, range_list *out);

/* Joins what SEARCH finds in pieces that cover RANGES. A piece may include small gaps. */
void pieces_search(const range_list *ranges, piece_search *search, void *context, range_list *out);

#endif
