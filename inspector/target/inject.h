/*
 * Makes a stopped thread run one system call or function, and puts it back exactly as it was.
 *
 * No code is written. The thread is sent to a `syscall; ret` in libc, and returns into a signal
 * frame that holds its own state. So if the tracer dies at any step, the thread finishes the call
 * and restores itself by rt_sigreturn.
 */
#ifndef INSPECTOR_TARGET_INJECT_H
#define INSPECTOR_TARGET_INJECT_H

#include "inspector/target/seccomp.h"
#include "inspector/target/snapshot.h"

struct injector {
    int memory_fd;
    mapping_list mappings;
    uint64_t syscall_code, sigreturn_code;
};

/* The process may be running. Returns NULL, or why it cannot be done. Either way, deinit follows.
 */
const char *injector_init(struct injector *injector, pid_t tid);
void injector_deinit(struct injector *injector);

enum injector_hold {
    HOLD_FREE,    /* nothing but the caller has stopped it */
    HOLD_BUSY,    /* it is stopped for a signal, and must only be let go */
    HOLD_PENDING, /* it does not stop, and only the caller's exit lets go of it */
    HOLD_REFUSED, /* errno says why */
};

/* Seizes and stops one thread. *SIGNAL is the one to pass on when detaching. */
enum injector_hold injector_hold(pid_t tid, int *signal);

/* The rest is for a thread that PTRACE_INTERRUPT has stopped, and nothing else. */

/* Whether it is on a stack of its own with room to spare, with no shadow stack or rseq at work. */
bool injector_suits(const struct injector *injector, pid_t tid);

struct injection {
    uint64_t number, arguments[6];
    /* For clone, whose second argument is filled in: a stack that leads straight to exit. */
    bool makes_child;
    const char *text; /* if not NULL, the first argument points at a copy of it */

    int64_t result;
    pid_t child; /* as whymem numbers it; traced and on its way to stop. 0 if there is none */
    int signal;  /* on failure: one that the thread has stopped to receive, or 0 */
};

/* For the call, and for those that the thread or its child makes if the tracer dies. */
enum seccomp_verdict injector_check(const struct injector *injector, pid_t tid,
                                    const struct injection *injection);

/* On failure the thread may be anywhere on its own way back, and must only be let go. */
bool injector_run(const struct injector *injector, pid_t tid, struct injection *injection);

struct call {
    uint64_t function;
    const void *data; /* its first argument points at a copy */
    size_t size;
    uint64_t second_argument;
    int fd; /* to close afterwards, or -1 */
};

/* Sets the thread up to call a function and then restore itself, once the caller has detached. */
bool injector_call(const struct injector *injector, pid_t tid, const struct call *call);

/* FUNCTION is __errno_location, whose code tells where the variable is. 0 if that fails. */
int injector_read_errno(const struct memory *memory, uint64_t function, pid_t tid);

#endif
