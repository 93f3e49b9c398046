/* Keeps all threads of a process from running their own code. Most are stopped. A thread whose
 * system call would not survive a stop is left asleep and watched, and is stopped if it wakes. */
#ifndef INSPECTOR_TARGET_TRACE_HOLD_H
#define INSPECTOR_TARGET_TRACE_HOLD_H

#include "base/map.h"
#include "inspector/target/trace/tracee.h"

struct hold_request {
    pid_t pid;
    uint64_t max_pause, expected_pause; /* nanoseconds */
    struct range libc_code;
    bool avoids_libc; /* a thread that is running in libc, as in malloc, gets a moment to leave */
    bool will_fork;   /* the tracer outlives the pause, so it must not attach to sleeping threads */
};

struct hold {
    struct hold_request request;
    struct stop_policy policy;
    uint64_t started; /* when the first thread was asked to stop; 0 until then */
    tracee_list tracees;
    struct map seen; /* the ids of the tracees */
};

void hold_init(struct hold *hold, const struct hold_request *request);

/* Stops the threads that can be stopped now. Returns false if the kernel refuses one. */
bool hold_stop(struct hold *hold);

size_t hold_count(const struct hold *hold, enum tracee_state state);

/* How long threads have been stopped so far. */
uint64_t hold_pause(const struct hold *hold);

/* Attaches to sleeping threads whose call can be repaired. Only the tracer's exit detaches them. */
void hold_guard_sleepers(struct hold *hold);

/* A thread that was left asleep and has run since the last check, or 0. */
pid_t hold_find_woken(struct hold *hold);

/* Lets the threads run, and returns the length of the pause. */
uint64_t hold_release(struct hold *hold);

#endif
