/*
 * Holds the target's threads still, and guarantees that they run again.
 *
 * A dedicated child process does the tracing and enforces the deadline. So the pause ends on time
 * even if whymem is stopped or stuck, and at once if either process is killed. The child's exit
 * also releases any thread that never stopped, from which ptrace cannot detach otherwise.
 */
#ifndef INSPECTOR_TARGET_TRACE_TRACER_H
#define INSPECTOR_TARGET_TRACE_TRACER_H

#include <stdatomic.h>

#include "inspector/target/trace/hold.h"

#define PAUSE_UNLIMITED UINT64_MAX

struct tracer_request {
    struct hold_request hold;
    pid_t fork_reader_tid; /* a thread that shows the address space; 0 for no frozen fork */
    bool force;
    pid_t faults_reader_tid; /* likewise, for a userfaultfd */
};

enum tracer_outcome {
    TRACER_STOPPED,
    TRACER_REFUSED, /* by the kernel; the target runs */
    TRACER_GONE,
    TRACER_DISTURBED, /* by an exec, or a signal to the tracer; the target runs */
};

/* Shared with the child, which writes it. */
struct tracer_report {
    atomic_bool is_holding;
    atomic_bool wants_new_copy; /* a thread has woken, and was stopped in time for another copy */
    _Atomic pid_t woken;        /* a thread that has run since the threads were last listed, or 0 */
    bool has_sleepers;
    enum tracer_outcome outcome;
    uint64_t pause;
    pid_t frozen_fork;
    const char *frozen_fork_obstacle; /* a string literal, so it is valid in both processes */
    int faults_fd;                    /* the child's */
    const char *faults_obstacle;
};

struct tracer {
    pid_t child;
    int socket, threads_fd;
    struct tracer_report *report;
};

/* Holds every thread and lists their registers. A thread that was left asleep or cannot be woken
 * has no registers. Call tracer_resume after any outcome, unless this returns an error. */
struct error *tracer_stop(struct tracer *tracer, const struct tracer_request *request,
                          enum tracer_outcome *outcome, thread_list *threads);

/* Whether the target has stood still since its threads were last listed. */
bool tracer_holds(const struct tracer *tracer);

/* Call this after the target has run. Returns whether to copy again, and may replace THREADS. */
bool tracer_start_over(const struct tracer *tracer, thread_list *threads);

/* The frozen fork of the target; or 0, with the reason in *OBSTACLE. */
pid_t tracer_frozen_fork(const struct tracer *tracer, const char **obstacle);

/* A new descriptor of the target's userfaultfd; or -1, with the reason in *OBSTACLE. */
int tracer_fault_descriptor(const struct tracer *tracer, const char **obstacle);

/* Lets the target run, but keeps its frozen fork. */
void tracer_release(const struct tracer *tracer);

/* Ends all tracing, and the frozen fork. Returns the length of the pause. */
uint64_t tracer_resume(struct tracer *tracer);

#endif
