/*
 * Stops the target's threads, and sees to it that they run again.
 *
 * The tracing is done by a child process that does nothing else and keeps the deadline itself. So
 * the pause ends on time even if whymem is stopped or stuck, and at once if either is killed. It
 * also settles a thread that never stopped, from which ptrace can detach only by exiting.
 */
#ifndef INSPECTOR_TARGET_TRACER_H
#define INSPECTOR_TARGET_TRACER_H

#include <stdatomic.h>

#include "inspector/target/snapshot.h"

#define PAUSE_UNLIMITED UINT64_MAX

struct tracer_request {
    pid_t pid;
    uint64_t max_pause;
    /* A thread that is running this code gets a moment to leave it: libc's, where malloc is. */
    struct range avoided_code;
    pid_t fork_reader_tid; /* if not 0, a twin is made, and this thread shows the address space */
    bool force;
};

struct tracer_report;

struct tracer {
    pid_t child;
    int socket;
    struct tracer_report *report; /* shared with the child */
};

enum tracer_outcome {
    TRACER_STOPPED,
    TRACER_REFUSED, /* by the kernel; the target runs */
    TRACER_GONE,
    TRACER_DISTURBED, /* by an exec, or a signal to the tracer; the target runs */
};

/*
 * Stops every thread, and gives their registers. A thread that sleeps
 * in the kernel and cannot be woken has none; it will not run while the others are stopped.
 * Whatever the outcome, tracer_resume must follow unless an error is returned.
 */
struct error *tracer_stop(struct tracer *tracer, const struct tracer_request *request,
                          enum tracer_outcome *outcome, thread_list *threads);

/* Whether the target has stood still from tracer_stop until now. For any thread. */
bool tracer_holds(const struct tracer *tracer);

/* The frozen fork of the target; or 0, with the reason in *OBSTACLE. */
pid_t tracer_twin(const struct tracer *tracer, const char **obstacle);

/* Lets the target run, but keeps its twin. */
void tracer_release(const struct tracer *tracer);

/* Ends all tracing, and the twin. Returns the length of the pause. */
uint64_t tracer_resume(struct tracer *tracer);

#endif
