/*
 * Tracks the whymem processes that wait in `record --for` on one target. Each holds a file lock
 * whose position encodes its end time, so the lock goes away if it dies. The locked file is the
 * target's pid namespace, which is the same file on the host and in any container.
 */
#ifndef INSPECTOR_RECORD_USERS_H
#define INSPECTOR_RECORD_USERS_H

#include "inspector/target/system/process.h"

struct recording_users {
    int fd;
    uint64_t first_byte; /* of the range that stands for this process */
    uint64_t own_end;    /* on the calendar clock; 0 unless this whymem is a user */
};

void recording_users_init(struct recording_users *users, const struct process *process);
void recording_users_deinit(struct recording_users *users);

/* Keeps other whymems from changing the recording. They ignore the lock after some seconds. */
void recording_users_lock(const struct recording_users *users);
void recording_users_unlock(const struct recording_users *users);

/* Makes this whymem a user for DURATION from now. A DURATION of 0 ends its use. */
void recording_users_set(struct recording_users *users, uint64_t duration);

/* The time until the last user is done, this whymem included; 0 if there is none. */
uint64_t recording_users_time_left(const struct recording_users *users);

#endif
