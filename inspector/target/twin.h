/* A frozen fork of the target, to copy from while the target runs. It lives in the tracer. */
#ifndef INSPECTOR_TARGET_TWIN_H
#define INSPECTOR_TARGET_TWIN_H

#include "inspector/target/hold.h"
#include "inspector/target/inject.h"

struct twin {
    pid_t target;
    struct range libc_code;
    bool force;
    struct injector injector;
    pid_t pid, own_pid;   /* as whymem and as the target number it; 0 until it is made */
    uint64_t made;        /* when */
    const char *obstacle; /* a literal: why there is none so far */
};

/* Before the stop. */
void twin_init(struct twin *twin, const struct hold_request *target, pid_t reader_tid, bool force);

/* Has the stopped thread fork, if it suits. Returns false if a signal has come in between. */
bool twin_make(struct twin *twin, struct tracee *tracee);

/* Waits for SOCKET to hang up. Gives up early if the target's cgroup is about to run out. */
void twin_keep(struct twin *twin, int socket);

/* Kills it, and has the target reap it. Returns for how long that stopped a thread. */
uint64_t twin_end(struct twin *twin);

#endif
