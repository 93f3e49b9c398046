/* Copies a process's pages into a snapshot, on every core, without changing the process. */
#ifndef INSPECTOR_TARGET_LIVE_COPIER_H
#define INSPECTOR_TARGET_LIVE_COPIER_H

#include <stdatomic.h>

#include "inspector/target/snapshot.h"

struct copy {
    struct range range;
    bool resident;
    bool optional; /* what cannot be read of it counts as zeros, not as missing */
};

typedef VECTOR(struct copy) copy_list;

struct copier {
    struct snapshot *snapshot;
    pid_t tid; /* that is being read */
    int memory_fd, pagemap_fd;
    VECTOR(struct workspace_area) room; /* for the copy, best first */
    uint64_t used_bytes;                /* of that */
    uint64_t failed_bytes;              /* that could not be read, or found no room */
    const atomic_bool *is_abandoned;    /* once this is set, nothing more is read; may be NULL */
};

void copier_init(struct copier *copier, struct snapshot *snapshot);
void copier_deinit(struct copier *copier);

/* Gets room for SIZE bytes ready, before the stop. More is taken later if it proves too little. */
struct error *copier_reserve(struct copier *copier, uint64_t size);

/* Turns to the address space that TID has now. Returns false with errno set. */
bool copier_open(struct copier *copier, pid_t tid);

/* Whether that is still there. One that is gone shows no pages, like an empty one. */
bool copier_is_open(const struct copier *copier);

/* Adds the ranges to the snapshot's extents, as missing ones where that fails. Empties the list. */
void copier_copy(struct copier *copier, copy_list *copies);

/* Drops all that was copied, to use its room again. */
void copier_rewind(struct copier *copier);

/* Adds the vDSO from whymem's own, which is the same: reading the target's would fault it in. */
void copier_copy_vdso(struct copier *copier, struct range range);

/* Puts the snapshot's extents in order. It cannot be read between a copy and this. */
void copier_publish(struct copier *copier);

#endif
