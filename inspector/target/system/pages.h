/* Reads from the page tables which pages of a process are in memory. This faults nothing in. */
#ifndef INSPECTOR_TARGET_SYSTEM_PAGES_H
#define INSPECTOR_TARGET_SYSTEM_PAGES_H

#include "inspector/target/system/mapping.h"

enum page_state {
    PAGE_PRIVATE, /* resident, and the process's own */
    PAGE_FILE,    /* resident, and part of a file or of shared memory */
    PAGE_SWAPPED,
    PAGE_SHARED_OR_ZERO, /* resident and shared with a parent or child, or else the zero page */
    /* Not resident, but harmless to read and perhaps not zero. It may be a page that the kernel is
     * moving or a guard page before Linux 6.15 (both look swapped), or else the zero page. */
    PAGE_DOUBTFUL,
    PAGE_ABSENT, /* never written; scans leave these out */
};

struct page_run {
    struct range range;
    enum page_state state;
};

typedef VECTOR(struct page_run) page_run_list;

/* Appends the pages of RANGE, a part of MAPPING, that are not absent. FD is /proc/PID/pagemap. */
void pages_scan(int fd, const struct mapping *mapping, struct range range, page_run_list *out);

/* Without PAGEMAP_SCAN, pages_scan leaves a vast mapping once it has found as many pages as smaps
 * counted. This form misses no page that is newer than that count: if need be, it reads the smaps
 * of TID into CURRENT. Empty that list whenever the process has run. */
void pages_scan_stopped(int fd, pid_t tid, mapping_list *current, const struct mapping *mapping,
                        struct range range, page_run_list *out);

/* What pages_scan does without the ioctl. */
void pages_scan_by_reading(int fd, const struct mapping *mapping, struct range range,
                           page_run_list *out);

/* Shared memory in swap looks absent in the page tables. This appends it to RUNS, the scan of the
 * whole MAPPING. Returns false if it cannot be told apart from memory that was never written. */
bool pages_add_swapped_shared(pid_t tid, const struct mapping *mapping, page_run_list *runs);

/* The state of one page, never PAGE_DOUBTFUL. Returns false if the address space is gone. */
bool pages_look_up(int fd, uint64_t address, enum page_state *out);

enum { PAGES_MAX_CHECKED = 512 };

/* Whether all pages of RANGE (at most PAGES_MAX_CHECKED) are resident and not shared. */
bool pages_are_exclusive(int fd, struct range range);

#endif
