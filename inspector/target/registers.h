/* A thread's registers, from the forms that the kernel gives them in. */
#ifndef INSPECTOR_TARGET_REGISTERS_H
#define INSPECTOR_TARGET_REGISTERS_H

#include <sys/user.h>

#include "inspector/target/snapshot.h"

void registers_take_general(struct thread *thread, const struct user_regs_struct *general);

/* From an xsave area. It follows the general registers. */
void registers_take_vectors(struct thread *thread, const uint8_t *area, size_t size);

/* As a core has them. */
struct user_regs_struct registers_give_general(const struct thread *thread);

/* For a thread that the caller has stopped with ptrace. On failure they stay unknown. */
void registers_fetch(struct thread *thread);

/* Whether such a thread is at work in CODE, as against waiting there in a system call. */
bool registers_busy_in(pid_t tid, struct range code);

#endif
