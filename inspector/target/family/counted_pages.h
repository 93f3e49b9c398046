/*
 * Tells which pages of a process the earlier processes of a family have too, so that each page
 * counts once. It reads the page tables alone, and so unshares nothing.
 *
 * A page of a file or of shared memory is known by its file and offset. An anonymous page is known
 * by its frame number. The kernel shows those only with CAP_SYS_ADMIN. Without them, two pages are
 * the same if the kernel calls both shared, their processes are forks of one program run, and their
 * addresses and contents are equal.
 */
#ifndef INSPECTOR_TARGET_FAMILY_COUNTED_PAGES_H
#define INSPECTOR_TARGET_FAMILY_COUNTED_PAGES_H

#include "inspector/target/snapshot.h"

/* All zero is empty. */
struct counted_pages {
    struct map groups; /* from a group of 32 pages to a bit for each one that is not counted yet */
    uint64_t anonymous_bytes; /* of the pages counted, as a cgroup has them */
};

/* Counts the resident pages, and lists in REPEATED those that were counted before. Returns false,
 * with errno set, if the process is gone. */
bool counted_pages_add(struct counted_pages *counted, const struct snapshot *snapshot,
                       range_list *repeated);

/* The same without a snapshot: lowers each mapping's resident bytes to those that are new. */
bool counted_pages_add_mappings(struct counted_pages *counted, pid_t tid, mapping_list *mappings);

void counted_pages_deinit(struct counted_pages *counted);

/* A number that a process shares with its forks, until they call exec. */
uint64_t counted_pages_lineage(const struct snapshot *snapshot);

#endif
