/* The entries of /proc/PID/pagemap, and its PAGEMAP_SCAN ioctl. */
#ifndef INSPECTOR_TARGET_SYSTEM_PAGEMAP_H
#define INSPECTOR_TARGET_SYSTEM_PAGEMAP_H

#include "base/range.h"

#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define ENTRY_FILE (UINT64_C(1) << 61)
#define ENTRY_GUARD (UINT64_C(1) << 58)
#define ENTRY_WRITE_PROTECTED (UINT64_C(1) << 57)
#define ENTRY_EXCLUSIVE (UINT64_C(1) << 56)
#define ENTRY_SOFT_DIRTY (UINT64_C(1) << 55)
#define ENTRY_FRAME ((UINT64_C(1) << 55) - 1) /* all zero without CAP_SYS_ADMIN */

/* Reads the first entries of RANGE, and returns their number. It is 0 if the process is gone. */
static inline size_t pagemap_read(int fd, struct range range, size_t capacity, uint64_t *entries)
{
    size_t wanted = MIN(range_size(range) / native_page_bytes(), capacity) * sizeof *entries;
    ssize_t size =
        pread(fd, entries, wanted, (off_t)(range.start / native_page_bytes() * sizeof *entries));
    return size > 0 ? (size_t)size / sizeof *entries : 0;
}

enum {
    SCAN_TRACKED = 1 << 0, /* its mapping is registered for asynchronous write protection */
    SCAN_WRITTEN = 1 << 1, /* it is not protected */
    SCAN_FILE = 1 << 2,
    SCAN_PRESENT = 1 << 3,
    SCAN_SWAPPED = 1 << 4,
    SCAN_ZERO = 1 << 5,
};

struct scan_query {
    uint64_t required, forbidden, any_of, reported;
    bool protects; /* the pages that it finds, in the same step */
};

struct scan_region {
    struct range range;
    uint64_t categories; /* those that were to be reported */
};

typedef VECTOR(struct scan_region) scan_region_list;

/* Appends the pages of RANGE that match. It needs Linux 6.7, and skips empty ranges at no cost. */
bool pagemap_scan(int fd, const struct scan_query *query, struct range range,
                  scan_region_list *out);

#endif
