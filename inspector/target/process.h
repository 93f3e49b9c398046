/* Finds the process that the user means, and the real cause when it cannot be read. */
#ifndef INSPECTOR_TARGET_PROCESS_H
#define INSPECTOR_TARGET_PROCESS_H

#include <sys/types.h>

#include "base/error.h"
#include "base/string_list.h"

struct process {
    pid_t pid;
    uint64_t start_time; /* tells it from a later process with the same pid */
};

/* TEXT is a pid, a thread's id, or the name of exactly one process. */
struct error *process_find(const char *text, string_list *warnings, struct process *out);

/*
 * Checks that the process is still there and may be read. Gives a thread whose /proc directory
 * shows the address space: the first thread's does not once that has exited.
 */
struct error *process_open(const struct process *process, pid_t *reader_tid);

/* Another whymem's tracer soon lets go, and is worth waiting for. */
bool process_is_whymem(pid_t pid);

/* Why the kernel refused access to PID. */
struct error *process_explain_refusal(pid_t pid);

/* Whether it has exited or been killed, even if its memory is still there. */
bool process_is_ending(pid_t pid);

/* Why the address space went away while it was being read: an exit, or an exec. */
struct error *process_explain_loss(pid_t pid);

/* Whichever of the two errno calls for. */
struct error *process_explain_failure(pid_t pid);

#endif
