/*
 * Borrows a stopped thread to make system calls or call a function, and puts it back exactly as it
 * was. Its own system call then goes on, or ends for a signal, as the kernel decides.
 *
 * The thread runs a small stub, which lies in the unused end of a page of code. The stub ends by
 * restoring the thread, so the thread finds its own way back if the tracer dies at any step.
 */
#ifndef INSPECTOR_TARGET_TRACE_INJECTION_H
#define INSPECTOR_TARGET_TRACE_INJECTION_H

#include "inspector/target/inject/injector.h"
#include "inspector/target/inject/seccomp.h"
#include "inspector/target/trace/tracee.h"

/* All of this is for a thread that nothing but the caller has stopped. */

struct injected_call {
    uint64_t number, arguments[6];
};

/* For the call, and for those that the stub makes around it. */
enum seccomp_verdict injector_check(const struct injector *injector, pid_t tid,
                                    const struct injected_call *call);

/* Likewise for the calls that the stub makes around a function. */
enum seccomp_verdict injector_check_function(const struct injector *injector, pid_t tid);

struct injection {
    const struct injector *injector;
    struct tracee *tracee;
    uint64_t data; /* the address of STUB_DATA_BYTES that the calls may use */
    pid_t child;   /* that clone has made, as whymem numbers it. It is traced, and will stop */
    struct borrowed_state *state;
};

/*
 * Takes the thread and blocks its signals. Once any of these has failed, the later ones do nothing,
 * and the thread is back as it was or on its own way there. injection_end always follows.
 */
bool injection_begin(struct injection *injection, const struct injector *injector,
                     struct tracee *tracee);
bool injection_write_data(struct injection *injection, const void *bytes, size_t size);
/* A child that clone makes goes straight to exit. */
bool injection_system_call(struct injection *injection, const struct injected_call *call,
                           int64_t *result);

/*
 * Has the thread call FUNCTION(data, ARGUMENT) on a stack of its own, and then close FD unless that
 * is -1. This happens during injection_end.
 */
bool injection_call_last(struct injection *injection, uint64_t function, uint64_t argument, int fd);

/*
 * Returns whether the thread is back in its stop. If it is not, the caller must only let go of it,
 * which takes the caller's exit unless its state is TRACEE_STOPPED.
 */
bool injection_end(struct injection *injection);

/* FUNCTION is __errno_location, whose code tells where the variable is. 0 if that fails. */
int injector_read_errno(const struct memory *memory, uint64_t function, pid_t tid);

#endif
