/* A frozen fork of the target, to copy from while the target runs. It lives in the tracer. */
#ifndef INSPECTOR_TARGET_TWIN_H
#define INSPECTOR_TARGET_TWIN_H

#include "inspector/target/inject.h"

struct twin {
    pid_t target;
    bool force;
    struct injector injector;
    pid_t pid, own_pid;   /* as whymem and as the target number it; 0 until it is made */
    const char *obstacle; /* a literal: why there is none so far */
};

/* Before the stop. */
void twin_init(struct twin *twin, pid_t target, pid_t reader_tid, bool force);

/*
 * Has the stopped thread fork, if it suits. Returns false if the thread was lost on the way, with
 * any signal that it must still get in *SIGNAL; it then must only be let go.
 */
bool twin_make(struct twin *twin, pid_t tid, int *signal);

/* Waits for SOCKET to hang up. Gives up early if the target's cgroup is about to run out. */
void twin_keep(struct twin *twin, int socket);

/* Kills it, and has the target reap it. Returns for how long that stopped a thread. */
uint64_t twin_end(struct twin *twin);

#endif
