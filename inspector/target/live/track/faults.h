/*
 * Follows a process's writes with userfaultfd's asynchronous write protection, from Linux 6.7. The
 * kernel resolves each fault itself, so the process never waits for whymem. Closing the descriptor
 * undoes everything.
 */
#ifndef INSPECTOR_TARGET_LIVE_TRACK_FAULTS_H
#define INSPECTOR_TARGET_LIVE_TRACK_FAULTS_H

#include "inspector/target/system/mapping.h"

struct write_faults {
    int fd; /* the userfaultfd, or -1 */
    bool has_registered;
};

bool faults_are_supported(int pagemap_fd);

/* Takes over the new userfaultfd FD. Returns false if it lacks a feature. */
bool faults_begin(struct write_faults *faults, int fd);

/* The process must stand still. If a mapping changed meanwhile, a registration could split it, and
 * the process's mremap of it would then fail. */
void faults_register(struct write_faults *faults, int pagemap_fd, const mapping_list *mappings);

/* The resident bytes of the anonymous mappings that are not registered. */
uint64_t faults_count_unregistered(int pagemap_fd, const mapping_list *mappings);

/* Protects the resident pages of registered mappings that are not protected yet, and lists them. */
void faults_protect(int pagemap_fd, const mapping_list *mappings, range_list *out);

/* Lists the resident pages among PAGES that are still protected. */
void faults_find_unchanged(int pagemap_fd, const range_list *pages, range_list *out);

/* PAGES are those that may be protected. It does no harm to split the FIXED ranges for a moment. */
void faults_end(struct write_faults *faults, const range_list *pages, const range_list *fixed);

#endif
