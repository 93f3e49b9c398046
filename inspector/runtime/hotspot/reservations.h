/* HotSpot does not export the addresses of its GC tables and its metaspace. But exported records
 * point to other records, which store each reservation as a start and a size or an end. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_RESERVATIONS_H
#define INSPECTOR_RUNTIME_HOTSPOT_RESERVATIONS_H

#include "inspector/target/snapshot.h"

struct reservation_search {
    const struct snapshot *snapshot;
    const range_list *taken; /* normalized; a reservation is anonymous memory outside it */
    /* If set, a record ends where its glibc chunk header says, and is skipped without a header.
     * Otherwise a fixed length is read, which may include neighbouring blocks. */
    bool is_strict;

    range_list sized, bounded; /* found as a start and a size, or as a start and an end */
    range_list starts;         /* an empty range at each page-aligned address that was found */
};

/* The range that the search would read for the record at ADDRESS. */
struct range reservations_record(const struct reservation_search *search, uint64_t address);

/* Reads RECORD, and the records that it points to, up to DEPTH pointers away. */
void reservations_search(struct reservation_search *search, struct range record, unsigned depth);
void reservations_deinit(struct reservation_search *search);

/* The end of the anonymous memory that begins at START and is not TAKEN; START if there is none. */
uint64_t reservations_available_end(const struct snapshot *snapshot, const range_list *taken,
                                    uint64_t start, uint64_t limit);

#endif
