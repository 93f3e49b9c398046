/*
 * One thread under ptrace. It is stopped only where its system call survives that, and the call is
 * set up to be made again where the kernel would fail it.
 *
 * Nothing here waits for a living thread. That would take a stop's signal out of the kernel's
 * hands, and it would be lost if the tracer were killed before detaching.
 */
#ifndef INSPECTOR_TARGET_TRACE_TRACEE_H
#define INSPECTOR_TARGET_TRACE_TRACEE_H

#include <signal.h>

#include "inspector/target/trace/thread_watch.h"

enum tracee_state {
    TRACEE_LEFT,     /* it has not been asked to stop */
    TRACEE_STOPPING, /* from here on, only a detach or the tracer's exit lets go of it */
    TRACEE_STUCK,    /* it is in uninterruptible sleep, and will stop when it wakes */
    TRACEE_STOPPED,
    TRACEE_GONE,
};

struct tracee {
    struct thread_watch watch;
    enum tracee_state state;
    bool is_seized;

    /* Of its stop. */
    int signal;      /* that it stopped to receive, and must still get */
    bool may_go_on;  /* nothing but the tracer has stopped it */
    bool is_waiting; /* in a system call, to which it will return */
    bool is_shortened;
    bool is_cut_short; /* in a transfer, which it will finish when it is let go */
    uint64_t pc;
};

typedef VECTOR(struct tracee) tracee_list;

/* Makes the calling process, a child of whymem's, fit to hold threads. */
void tracee_prepare_tracer(void);

/* Lists the threads of a process and studies them for up to a few milliseconds. Stops nothing. */
void tracee_list_survey(tracee_list *tracees, pid_t pid);
void tracee_list_deinit(tracee_list *tracees);

/* Attaches without waking it. Returns false, with errno set, if the kernel refuses. */
bool tracee_seize(struct tracee *tracee);

/* Takes a new look, and asks the thread to stop if the policy allows. Fails as tracee_seize does.
 */
bool tracee_request_stop(struct tracee *tracee, const struct stop_policy *policy);

/* Sees whether a seized thread has stopped. WAITED is the time since it was asked to. */
void tracee_check(struct tracee *tracee, const struct stop_policy *policy, uint64_t waited);

/* Waits for the next stop of a thread that is on its way to one. */
bool tracee_await(pid_t tid, uint64_t patience, siginfo_t *stop);

/* Requests the stop and waits for it. Returns whether nothing else has stopped the thread too. */
bool tracee_hold(struct tracee *tracee, const struct stop_policy *policy);

/* Takes note of a stop that the caller has led the thread to. */
void tracee_note_stop(struct tracee *tracee, const siginfo_t *stop);

/* Detaches from a thread that is stopped; any other stays as it is. */
void tracee_release(struct tracee *tracee, const struct stop_policy *policy);

#endif
