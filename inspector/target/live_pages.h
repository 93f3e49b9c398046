/*
 * Reads single pages of a process as they are asked for, and keeps them. It serves a snapshot that
 * has copied only the stacks, for the code and tables that frames refer to.
 */
#ifndef INSPECTOR_TARGET_LIVE_PAGES_H
#define INSPECTOR_TARGET_LIVE_PAGES_H

#include "inspector/target/mapping.h"

/* Duplicates the descriptors of /proc/PID/mem and pagemap. */
struct live *live_create(int memory_fd, int pagemap_fd, bool with_swapped);
void live_destroy(struct live *live);

/*
 * The page at ADDRESS, valid until the next call. It gives NULL rather than fault a page in, and
 * then *IS_UNWRITTEN says if the page still has what its mapping began with. WITH_FILE_PAGES is for
 * a mapping whose file is not at hand.
 */
const uint8_t *live_page(struct live *live, uint64_t address, bool with_file_pages,
                         bool *is_unwritten);

/* False once the process has exited or called exec. */
bool live_is_open(const struct live *live);

/* RANGE is a part of MAPPING. */
uint64_t live_resident_bytes(const struct live *live, const struct mapping *mapping,
                             struct range range);

/* Drops the pages that were read. Appends them to PAGES unless that is NULL. */
void live_forget(struct live *live, range_list *pages);

#endif
