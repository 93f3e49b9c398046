/*
 * One thread under ptrace. It is stopped only if its system call survives a stop. Where the kernel
 * would fail the call, the call is set up to restart.
 *
 * Nothing here consumes the wait status of a living thread. That would take the stop's signal from
 * the kernel, and the signal would be lost if the tracer were killed before detaching.
 */
#ifndef INSPECTOR_TARGET_TRACE_TRACEE_H
#define INSPECTOR_TARGET_TRACE_TRACEE_H

#include <signal.h>
#include <sys/ptrace.h>

#include "inspector/target/trace/thread_watch.h"

enum tracee_state {
    TRACEE_LEFT,     /* it has not been asked to stop */
    TRACEE_STOPPING, /* from here on, only a detach or the tracer's exit releases it */
    TRACEE_STUCK,    /* it is in uninterruptible sleep, and will stop when it wakes */
    TRACEE_STOPPED,
    TRACEE_GONE,
};

struct tracee {
    struct thread_watch watch;
    enum tracee_state state;
    bool is_seized;

    /* These describe the current stop. */
    int signal;      /* that caused the stop, and must still be delivered */
    bool may_go_on;  /* nothing but the tracer has stopped it */
    bool is_waiting; /* in a system call, to which it will return */
    bool is_shortened;
    bool is_cut_short; /* in a transfer, which it will finish when it is released */
    uint64_t pc;
    int64_t restart; /* where the registers do not show it: its call's RESULT_RESTART code, or 0 */
};

typedef VECTOR(struct tracee) tracee_list;

/* Prepares the calling process, a child of whymem, for holding threads. */
void tracee_prepare_tracer(void);

/* Lists the threads of a process and watches them for a few milliseconds at most. Stops nothing. */
void tracee_list_survey(tracee_list *tracees, pid_t pid);
void tracee_list_deinit(tracee_list *tracees);

/* Attaches without waking the thread. Returns false, with errno set, if the kernel refuses. */
bool tracee_seize(struct tracee *tracee);

/* Asks a seized thread to stop, whatever call it is in. */
void tracee_interrupt(struct tracee *tracee);

/* Updates the watch, and asks the thread to stop if the policy allows. Fails like tracee_seize. */
bool tracee_request_stop(struct tracee *tracee, const struct stop_policy *policy);

/* Checks whether a seized thread has stopped. WAITED is the time since the request. */
void tracee_check(struct tracee *tracee, const struct stop_policy *policy, uint64_t waited);

/* Requests the stop and waits for it. Returns true if only the tracer has stopped the thread. */
bool tracee_hold(struct tracee *tracee, const struct stop_policy *policy);

/* For a stopped thread: whether a signal for its whole process is pending. It takes a microsecond.
 */
bool tracee_has_process_signal(const struct tracee *tracee);

enum { TRACEE_SYSCALL_STOP = SIGTRAP | 0x80 };

/* Runs the thread to its next stop. Returns the si_code, -1 for a signal, or 0 if it did not stop.
 */
int tracee_run(struct tracee *tracee, enum __ptrace_request request, uint64_t patience,
               struct user_regs_struct *registers);

/* Detaches from the thread if it is stopped, and otherwise does nothing. */
void tracee_release(struct tracee *tracee, const struct stop_policy *policy);

/* The rest is in tracee_PROCESSOR.c, and needs a stopped thread. */

/* Reads the system call that the thread has just left, if any, and its result so far. */
void tracee_read_call(const struct tracee *tracee, struct system_call *out, int64_t *result);

/* The first makes the watched call restart. After the second, a signal handler would end it. */
void tracee_undo_call(const struct tracee *tracee);
void tracee_confirm_restart(struct tracee *tracee);

/* Finds out `restart` before the thread is borrowed. Returns false if a signal came between. */
bool tracee_learn_restart(struct tracee *tracee);

/* Has the thread make the rest of its transfer once it is detached. A signal handler ends that. */
void tracee_resume_transfer(struct tracee *tracee);

void tracee_set_argument(pid_t tid, unsigned index, uint64_t value);

#endif
