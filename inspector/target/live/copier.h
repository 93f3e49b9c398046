/* Copies a process's pages into a snapshot, in parallel and without changing the process. */
#ifndef INSPECTOR_TARGET_LIVE_COPIER_H
#define INSPECTOR_TARGET_LIVE_COPIER_H

#include <stdatomic.h>

#include "inspector/target/live/staging.h"
#include "inspector/target/snapshot.h"

struct copy {
    struct range range;
    bool resident;
    bool optional;     /* unreadable parts count as zeros, not as missing */
    bool is_unchanged; /* since it was copied ahead */
};

typedef VECTOR(struct copy) copy_list;

struct copier {
    struct snapshot *snapshot;
    pid_t tid; /* the thread being read */
    int memory_fd, pagemap_fd;
    VECTOR(struct workspace_area) room; /* space for the copy, best first */
    uint64_t used_bytes;                /* of the room */
    uint64_t failed_bytes;              /* unreadable, or without room */
    const atomic_bool *is_abandoned;    /* once this is set, nothing more is read; may be NULL */

    VECTOR(struct extent) ahead; /* copied while the process ran; in address order */
    uint64_t ahead_bytes;        /* the room that this has used */
    struct staging staging;
};

void copier_init(struct copier *copier, struct snapshot *snapshot);
void copier_deinit(struct copier *copier);

/* Reserves SIZE bytes. More is allocated later if that is not enough. Faulting the room in is
 * worth its time only while the process still runs. */
struct error *copier_reserve(struct copier *copier, uint64_t size, bool faults_in);

/* Prepares to copy SIZE bytes more, without a wait for more room or for a disk. */
void copier_prepare(struct copier *copier, uint64_t size);

/* Copies resident pages of the running process. A page keeps its place when it is copied again,
 * here or by copier_copy. Appends those that could not be copied to FAILED. */
void copier_copy_ahead(struct copier *copier, const range_list *pages, range_list *failed);

/* Fails if the kernel cannot say which pages of the snapshot's process are resident. */
struct error *copier_check_kernel(const struct snapshot *snapshot);

/* Switches to the current address space of TID. Sets errno on failure. */
bool copier_open(struct copier *copier, pid_t tid);

/* Whether the address space still exists. One that is gone would otherwise look empty. */
bool copier_is_open(const struct copier *copier);

/* Copies the ranges into the snapshot's extents, marking failures as missing. Empties the list. */
void copier_copy(struct copier *copier, copy_list *copies);

/* Drops all that copier_copy has copied, to use its room again. */
void copier_rewind(struct copier *copier);

/* Copies whymem's own vDSO, which is identical. Reading the target's vDSO would fault it in. */
void copier_copy_vdso(struct copier *copier, struct range range);

/* Sorts the snapshot's extents. After a copy, call this before reading the snapshot. */
void copier_publish(struct copier *copier);

#endif
