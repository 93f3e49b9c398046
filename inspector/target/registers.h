/* A thread's registers, from the forms that the kernel gives them in. */
#ifndef INSPECTOR_TARGET_REGISTERS_H
#define INSPECTOR_TARGET_REGISTERS_H

#include "inspector/target/snapshot.h"

/* For a thread that the caller has stopped with ptrace. On failure they stay unknown. */
void registers_fetch(struct thread *thread);

#endif
