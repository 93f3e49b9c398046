/*
 * HotSpot does not export where its collectors' tables and its metaspace are. But the records that
 * it does export lead to others, which hold each reservation as a start with its size or its end.
 */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_RESERVATIONS_H
#define INSPECTOR_RUNTIME_HOTSPOT_RESERVATIONS_H

#include "inspector/target/snapshot.h"

struct search {
    const struct snapshot *snapshot;
    const range_list *taken; /* normalized. A reservation has none of it, and is all anonymous */
    /*
     * A record ends where glibc's header of it says, and one without is not read. Otherwise each is
     * read to a fixed length, with whatever the allocator has put next to it.
     */
    bool is_strict;

    range_list sized, bounded; /* by the form that they were found in */
    range_list starts;         /* of size 0: each address of a page that was found at all */
};

/* The record at ADDRESS, as the survey would read it. */
struct range reservations_record(const struct search *search, uint64_t address);

/* Reads RECORD, and those that it leads to in up to DEPTH steps. */
void reservations_take(struct search *search, struct range record, unsigned depth);
void reservations_deinit(struct search *search);

/* The end of the anonymous memory from START on that is not taken; START if there is none. */
uint64_t reservations_room(const struct snapshot *snapshot, const range_list *taken, uint64_t start,
                           uint64_t limit);

#endif
