/* A thread's registers, from the forms that the kernel gives them in. */
#ifndef INSPECTOR_TARGET_REGISTERS_H
#define INSPECTOR_TARGET_REGISTERS_H

#include "inspector/target/snapshot.h"

/* For a thread that the caller has stopped with ptrace. On failure they stay unknown. */
void registers_fetch(struct thread *thread);

/* Whether such a thread is at work in CODE, as against waiting there in a system call. */
bool registers_busy_in(pid_t tid, struct range code);

#endif
