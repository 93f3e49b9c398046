/* A frozen fork of the target, to copy from while the target runs. It lives in the tracer. */
#ifndef INSPECTOR_TARGET_TRACE_FROZEN_FORK_H
#define INSPECTOR_TARGET_TRACE_FROZEN_FORK_H

#include "inspector/target/trace/hold.h"
#include "inspector/target/trace/injection.h"

struct frozen_fork {
    pid_t target;
    struct range libc_code;
    bool force;
    struct injector injector;
    pid_t pid, own_pid;   /* as whymem and as the target number it; 0 until it is made */
    uint64_t made;        /* when */
    const char *obstacle; /* a literal: why there is none so far */
};

/* Before the stop. */
void frozen_fork_init(struct frozen_fork *frozen_fork, const struct hold_request *target,
                      pid_t reader_tid, bool force);

/* Has the stopped thread fork, if it suits. Returns false if a signal has come in between. */
bool frozen_fork_make(struct frozen_fork *frozen_fork, struct tracee *tracee);

/* Waits for SOCKET to hang up. Gives up early if the target's cgroup is about to run out. */
void frozen_fork_keep(struct frozen_fork *frozen_fork, int socket);

/* Kills it, and has the target reap it. Returns for how long that stopped a thread. */
uint64_t frozen_fork_end(struct frozen_fork *frozen_fork);

#endif
