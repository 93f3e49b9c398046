/*
 * One recording serves all who have asked for it, and lasts until the last of them is done. Its
 * users are each whymem that waits in `record --for`, and the standing order: what `record start`,
 * `pause` or `stop` last asked for, or `whymem run`.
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

/* Takes the lock and reads the status. sharing_unlock follows, whether this fails or not. */
struct error *sharing_lock(struct shared_recording *recording);
void sharing_unlock(const struct shared_recording *recording);

/* The rest is for the holder of the lock, and keeps the status up to date. */

/* Changes the standing order. A recording lasts for at least DURATION, or with 0 until stopped. */
struct error *sharing_order(struct shared_recording *recording, enum recorder_state state,
                            uint64_t duration);

/* Makes this whymem a user for DURATION from now. The recorder keeps that deadline itself. */
struct error *sharing_join(struct shared_recording *recording, uint64_t duration);

struct error *sharing_leave(struct shared_recording *recording);

#endif
