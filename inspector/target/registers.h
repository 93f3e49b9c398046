/* Converts a thread's registers from and to the kernel's formats. */
#ifndef INSPECTOR_TARGET_REGISTERS_H
#define INSPECTOR_TARGET_REGISTERS_H

#include <sys/user.h>

#include "inspector/target/proc.h"
#include "inspector/target/snapshot.h"

/* System call results that only a tracer sees. The kernel turns each into a restart or EINTR. */
enum {
    RESULT_RESTART = -512,
    RESULT_RESTART_UNLESS_HANDLER = -514, /* EINTR only if a signal handler runs */
    RESULT_RESTART_BY_KERNEL = -516,      /* the thread goes on with restart_syscall */
};

static inline bool result_is_restart(int64_t result)
{
    return result <= RESULT_RESTART && result >= RESULT_RESTART_BY_KERNEL;
}

void registers_take_general(struct thread *thread, const struct user_regs_struct *general);

/* AREA is an xsave area. Call this after registers_take_general. */
void registers_take_vectors(struct thread *thread, const uint8_t *area, size_t size);

/* Returns the registers in the format of a core. */
struct user_regs_struct registers_give_general(const struct thread *thread);

/* The caller has stopped the thread with ptrace. On failure the registers stay unknown. */
void registers_fetch(struct thread *thread);

/* The system call that a stopped thread has just left, if any, and its result so far. */
bool registers_read_call(pid_t tid, struct system_call *call, int64_t *result);

void registers_set_result(pid_t tid, int64_t result);
void registers_set_argument(pid_t tid, unsigned index, uint64_t value);

#endif
