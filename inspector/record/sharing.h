/*
 * All users share one recording, which lasts until the last of them is done. A user is either a
 * whymem that waits in `record --for`, or the standing order. The standing order is the latest
 * request of `record start`, `record pause`, `record stop` or `whymem run`.
 */
#ifndef INSPECTOR_RECORD_SHARING_H
#define INSPECTOR_RECORD_SHARING_H

#include "inspector/record/control.h"
#include "inspector/record/users.h"

struct shared_recording {
    const struct process *process;
    const struct capture_options *options;
    uint64_t sample_bytes, cap_bytes; /* for a recording that this whymem starts */
    struct recording_users users;
    struct recorder_status status;
};

/* Takes the lock and reads the status. Call sharing_unlock afterwards, even after a failure. */
struct error *sharing_lock(struct shared_recording *recording);
void sharing_unlock(const struct shared_recording *recording);

/* The functions below need the lock, and keep the status up to date. */

/* Changes the standing order. The recording lasts at least DURATION; 0 means until stopped. */
struct error *sharing_order(struct shared_recording *recording, enum recorder_state state,
                            uint64_t duration);

/* Makes this whymem a user for DURATION from now. The recorder enforces the deadline itself. */
struct error *sharing_join(struct shared_recording *recording, uint64_t duration);

struct error *sharing_leave(struct shared_recording *recording);

#endif
