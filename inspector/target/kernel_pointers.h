/*
 * The values that a program has given the kernel to hand back later: the data of its epoll entries
 * and of its POSIX timers. Often they are its only pointers to a connection or a job.
 */
#ifndef INSPECTOR_TARGET_KERNEL_POINTERS_H
#define INSPECTOR_TARGET_KERNEL_POINTERS_H

#include <sys/types.h>

#include "base/vector.h"

/* Lists the epoll descriptors. With many descriptors this is too slow for the pause. */
void kernel_pointers_find_sources(pid_t tid, number_list *descriptors);

/* Replaces the contents of OUT. Returns false if the kernel does not show them. */
bool kernel_pointers_read(pid_t tid, const number_list *descriptors, number_list *out);

#endif
