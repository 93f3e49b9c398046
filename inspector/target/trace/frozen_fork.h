/* A stopped fork of the target, to copy from while the target runs. The tracer manages it. */
#ifndef INSPECTOR_TARGET_TRACE_FROZEN_FORK_H
#define INSPECTOR_TARGET_TRACE_FROZEN_FORK_H

#include "inspector/target/trace/hold.h"
#include "inspector/target/trace/injection.h"

struct frozen_fork {
    pid_t target;
    struct range libc_code;
    bool force;
    struct injector injector;
    pid_t pid, own_pid;   /* in whymem's and the target's pid namespace; 0 until it exists */
    uint64_t made;        /* the time of the fork */
    const char *obstacle; /* a string literal: why there is no fork yet */
};

/* Call this before the stop. */
void frozen_fork_init(struct frozen_fork *frozen_fork, const struct hold_request *target,
                      pid_t reader_tid, bool force);

/* Makes the stopped thread fork, if that is safe. Returns false if a signal interrupted it. */
bool frozen_fork_make(struct frozen_fork *frozen_fork, struct tracee *tracee);

/* Waits for SOCKET to hang up, or until the target's cgroup is about to run out of memory. */
void frozen_fork_keep(struct frozen_fork *frozen_fork, int socket);

/* Kills the fork and makes the target reap it. Returns how long that stopped a thread. */
uint64_t frozen_fork_end(struct frozen_fork *frozen_fork);

#endif
