/* Watches a thread through /proc without waking it: which call it is blocked in, since when, and
 * whether it has run. This tells whether the thread can be stopped without noticing. */
#ifndef INSPECTOR_TARGET_TRACE_THREAD_WATCH_H
#define INSPECTOR_TARGET_TRACE_THREAD_WATCH_H

#include "inspector/target/trace/blocked_call.h"
#include "inspector/target/trace/sleep_time.h"

struct thread_watch {
    pid_t pid, tid;
    int call_fd;             /* /proc/TID/syscall */
    bool is_blocked;         /* at the last update */
    char state;              /* its state letter in /proc; not read in a repeatable call */
    struct system_call call; /* the last call that it was seen in */
    struct call_class class;
    struct range began; /* the span of time in which a timed call began */

    uint64_t last_look, last_transfer; /* timestamps */
    uint64_t progress;                 /* a count that grows once the call has returned */
    bool is_in_call;                   /* true as long as `progress` is unchanged */
};

/* What a stop may do to a timed call. */
struct stop_policy {
    uint64_t allowed_delay; /* of its timeout, beyond the time that the thread is stopped */
    struct range libc_code;
    int memory_fd;     /* to write a shorter timeout to the thread's stack; or -1 */
    bool is_insistent; /* a timeout that can be shortened may be late by any amount */
};

/* Also does the first update. */
void thread_watch_init(struct thread_watch *watch, pid_t pid, pid_t tid);
void thread_watch_deinit(struct thread_watch *watch);

/* Reads /proc again. Returns false if the thread has certainly run none of its own code since. */
bool thread_watch_update(struct thread_watch *watch);

/* Switches the watch to the call that the thread was in when it stopped. */
void thread_watch_adopt(struct thread_watch *watch, const struct system_call *call);

/* For a stopped thread: forgets the call's start time if this may be a later call. */
void thread_watch_confirm_start(struct thread_watch *watch);

/* Whether the timed call can be restarted with only the rest of its timeout. */
bool thread_watch_can_shorten(const struct thread_watch *watch, const struct stop_policy *policy);

/* Decides from the last update. */
bool thread_watch_allows_stop(const struct thread_watch *watch, const struct stop_policy *policy);

/* The call that /proc shows now. Returns false if the thread is running. */
bool thread_watch_read(const struct thread_watch *watch, struct system_call *out);

#endif
