/*
 * Copies a process's anonymous memory while it runs, and then again what it has written meanwhile,
 * until little is left. The last stop then needs to copy only the pages that have changed since.
 */
#ifndef INSPECTOR_TARGET_LIVE_TRACK_PRECOPY_H
#define INSPECTOR_TARGET_LIVE_TRACK_PRECOPY_H

#include "inspector/target/live/copier.h"
#include "inspector/target/live/track/faults.h"
#include "inspector/target/live/track/moves.h"
#include "inspector/target/options.h"
#include "inspector/target/trace/stop.h"

struct precopy {
    struct copier *copier;
    struct stop *stop;
    const struct capture_options *options;
    struct hold_request hold;

    enum { WRITES_UNSEEN, WRITES_BY_FAULTS, WRITES_BY_SOFT_DIRTY } writes;
    char *obstacle; /* why they are unseen */
    struct write_faults faults;
    fingerprint_list fingerprints; /* from before the soft-dirty bits were cleared */
    int lock_fd;
    bool has_direct_io;
    range_list copied;    /* these pages' copies are right unless the pages are marked as written */
    range_list unchanged; /* see precopy_find_unchanged */
    uint64_t last_bytes;  /* that the last pass has copied */
    uint64_t unregistered_bytes; /* that the kernel would not register */
    uint64_t longest_pause;
};

void precopy_init(struct precopy *precopy, struct copier *copier, struct stop *stop,
                  const struct capture_options *options);

/* MAPPINGS are from smaps. If the writes cannot be followed, this only sets the obstacle. */
struct error *precopy_run(struct precopy *precopy, const struct hold_request *hold,
                          const mapping_list *mappings);

/* Call this in the last stop. It lists the resident pages whose copies are still right. */
void precopy_find_unchanged(struct precopy *precopy, const mapping_list *mappings);

/* Leaves the process as it was. precopy_deinit does this too. */
void precopy_end(struct precopy *precopy);
void precopy_deinit(struct precopy *precopy);

#endif
