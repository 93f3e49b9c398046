/* Reads and caches single pages of a running process on demand. A snapshot that has copied only the
 * stacks uses this for the code and tables that frames refer to. */
#ifndef INSPECTOR_TARGET_SYSTEM_LIVE_PAGES_H
#define INSPECTOR_TARGET_SYSTEM_LIVE_PAGES_H

#include "inspector/target/system/mapping.h"

/* Duplicates the descriptors of /proc/PID/mem and pagemap. */
struct live *live_create(int memory_fd, int pagemap_fd, bool with_swapped);
void live_destroy(struct live *live);

/*
 * The page at ADDRESS, valid until the next call. Returns NULL instead of faulting a page in;
 * *IS_UNWRITTEN then says whether the page still has its mapping's initial contents. Set
 * WITH_FILE_PAGES if the mapping's file is not available.
 */
const uint8_t *live_page(struct live *live, uint64_t address, bool with_file_pages,
                         bool *is_unwritten);

/* False once the process has exited or called exec. */
bool live_is_open(const struct live *live);

/* RANGE is a part of MAPPING. */
uint64_t live_resident_bytes(const struct live *live, const struct mapping *mapping,
                             struct range range);

/* Drops the cached pages, and appends their ranges to PAGES unless it is NULL. */
void live_forget(struct live *live, range_list *pages);

#endif
