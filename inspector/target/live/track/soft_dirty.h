/* Follows a process's writes with the soft-dirty bits of its page tables. Reading and clearing them
 * are two steps, so the process must stand still between them. */
#ifndef INSPECTOR_TARGET_LIVE_TRACK_SOFT_DIRTY_H
#define INSPECTOR_TARGET_LIVE_TRACK_SOFT_DIRTY_H

#include "inspector/target/live/copier.h"

bool soft_dirty_is_supported(void);

/* A process has only one set of these bits. One that uses them has the name of the file that clears
 * them, in its own files or in the memory that has been copied ahead. */
bool soft_dirty_may_be_used(const struct copier *copier, const mapping_list *mappings);

bool soft_dirty_clear(pid_t tid);

/* Lists the resident pages among PAGES that have not been written since the bits were cleared. */
void soft_dirty_find_unchanged(int pagemap_fd, const range_list *pages, range_list *out);

#endif
