/*
 * What a stop would do to the system call that a thread is blocked in. The kernel treats a stop
 * like a signal: it restarts some calls, fails others with EINTR, and lets others return early.
 */
#ifndef INSPECTOR_TARGET_TRACE_BLOCKED_CALL_H
#define INSPECTOR_TARGET_TRACE_BLOCKED_CALL_H

#include "inspector/target/registers.h"

enum call_kind {
    CALL_REPEATABLE, /* it can be restarted without any visible effect */
    CALL_TIMED,      /* it can be restarted, but its timeout would start over */
    CALL_TRANSFER,   /* it may have moved part of its data, and would return a short count */
    CALL_OTHER,      /* it is not known to survive a stop */
};

enum timeout_form { TIMEOUT_HIDDEN, TIMEOUT_MILLISECONDS, TIMEOUT_TIMESPEC };

struct call_class {
    enum call_kind kind;
    bool is_kept_by_kernel; /* the thread may call restart_syscall, which keeps the deadline */
    bool is_resumable;      /* it moves all of its data unless it is interrupted or fails */
    const char *counter;    /* for a transfer: the line of /proc/PID/io that counts it, or NULL */

    /* For a timed call. */
    uint64_t timeout; /* nanoseconds; 0 if unknown */
    enum timeout_form timeout_form;
    unsigned timeout_argument;
};

/* Thread TID of process PID is in the call, or has just been interrupted in it. */
struct call_class blocked_call_classify(pid_t pid, pid_t tid, const struct system_call *call);

/* Whether EINTR from this call means that it had no effect, so that it can be restarted. */
bool blocked_call_is_undone(const struct system_call *call, const struct call_class *class);

#endif
