/*
 * mremap can move a whole page table at once, and the kernel then sets no soft-dirty bits. So a few
 * pages of each table serve as its fingerprint. A table has stayed in its place if one of them is
 * clean, has the same contents as before, and had contents that no other table had.
 */
#ifndef INSPECTOR_TARGET_LIVE_TRACK_MOVES_H
#define INSPECTOR_TARGET_LIVE_TRACK_MOVES_H

#include "inspector/target/live/copier.h"

struct fingerprint {
    struct range page;
    uint64_t hash; /* of its contents and its place in the table; 0 if it is not resident */
    bool is_unique;
};

typedef VECTOR(struct fingerprint) fingerprint_list;

/* Takes the fingerprints of the tables of PAGES, except those in the FIXED ranges. */
void moves_take_fingerprints(const struct copier *copier, const range_list *pages,
                             const range_list *fixed, fingerprint_list *out);

/* Removes from CLEAN what may have been moved there since the fingerprints were taken. */
void moves_remove(const struct copier *copier, const fingerprint_list *fingerprints,
                  const range_list *fixed, range_list *clean);

#endif
