/*
 * Makes a stopped thread run one system call, and puts it back exactly as it was.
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

/* The rest is for a thread that PTRACE_INTERRUPT has stopped, and nothing else. */

/* Whether it is on a stack of its own with room to spare, with no shadow stack or rseq at work. */
bool injector_suits(const struct injector *injector, pid_t tid);

struct injection {
    uint64_t number, arguments[6];
    /* For clone, whose second argument is filled in: a stack that leads straight to exit. */
    bool makes_child;

    int64_t result;
    pid_t child; /* as whymem numbers it; traced and on its way to stop. 0 if there is none */
    int signal;  /* on failure: one that the thread has stopped to receive, or 0 */
};

/* For the call, and for those that the thread or its child makes if the tracer dies. */
enum seccomp_verdict injector_check(const struct injector *injector, pid_t tid,
                                    const struct injection *injection);

/* On failure the thread may be anywhere on its own way back, and must only be let go. */
bool injector_run(const struct injector *injector, pid_t tid, struct injection *injection);

#endif
