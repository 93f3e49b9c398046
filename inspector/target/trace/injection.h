/*
 * Borrows a stopped thread to make system calls or call a function, and then restores it exactly.
 * Its own system call then continues, or ends for a signal, as the kernel decides.
 *
 * The thread runs a small stub in the unused end of a code page. The stub ends by restoring the
 * thread, so the thread recovers by itself if the tracer dies at any step.
 */
#ifndef INSPECTOR_TARGET_TRACE_INJECTION_H
#define INSPECTOR_TARGET_TRACE_INJECTION_H

#include "inspector/target/inject/injector.h"
#include "inspector/target/trace/tracee.h"

/* All functions here need a thread that the caller has stopped, and that nothing else has. */

/* Checks CALL, and the system calls that the stub makes around it, against the seccomp filters. */
enum seccomp_verdict injector_check(const struct injector *injector, pid_t tid,
                                    const struct injected_call *call);

/* Checks the system calls that the stub makes around a function call. */
enum seccomp_verdict injector_check_function(const struct injector *injector, pid_t tid);

struct borrowed_state {
    struct user_regs_struct saved;
    struct stub_frame frame;
    uint8_t overwritten[STUB_MAX_FRAME_BYTES];
    uint64_t patience;
    bool is_controlled; /* the thread is stopped in the stub, under the tracer's control */
    bool is_back;
};

struct injection {
    const struct injector *injector;
    struct tracee *tracee;
    uint64_t data; /* the address of STUB_DATA_BYTES that the calls may use */
    pid_t child;   /* made by clone, in whymem's pid namespace. It is traced, and will stop */
    struct borrowed_state *state;
};

/* Borrows the thread and blocks its signals. After one of these functions fails, the later ones do
 * nothing, and the thread is restored or is restoring itself. Always call injection_end. */
bool injection_begin(struct injection *injection, const struct injector *injector,
                     struct tracee *tracee);
bool injection_write_data(struct injection *injection, const void *bytes, size_t size);
/* A child that clone creates exits as soon as it runs. */
bool injection_system_call(struct injection *injection, const struct injected_call *call,
                           int64_t *result);
/* A last call, which returns a descriptor. The thread closes that during injection_end. */
bool injection_open(struct injection *injection, const struct injected_call *call, int64_t *result);

/* Makes the thread call the function on a new stack. The call happens during injection_end. */
bool injection_call_last(struct injection *injection, const struct injected_function *function);

/* Returns whether the thread is back in its original stop. If not, the caller may only release it.
 * Unless its state is TRACEE_STOPPED, the caller must exit to release it. */
bool injection_end(struct injection *injection);

/* The rest is for injection_PROCESSOR.c. */

/* Runs the thread to the entry or the exit of the system call that ends at LABEL of the stub. */
bool injection_follow_to(struct injection *injection, const uint8_t *label);

/* Runs the thread until its next step is to stop with its signals unblocked, before it takes any.
 */
bool injection_reach_end(struct injection *injection);

#endif
