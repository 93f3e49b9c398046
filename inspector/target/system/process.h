/* Finds the process that the user means, and explains why it cannot be read if it cannot. */
#ifndef INSPECTOR_TARGET_SYSTEM_PROCESS_H
#define INSPECTOR_TARGET_SYSTEM_PROCESS_H

#include <sys/types.h>

#include "base/error.h"
#include "base/string_list.h"

struct process {
    pid_t pid;
    uint64_t start_time; /* distinguishes it from a later process with the same pid */
};

/* Which processes are read together with one. */
enum process_group { GROUP_ALONE, GROUP_TREE, GROUP_CGROUP, GROUP_CONTAINER };

/*
 * TEXT is a pid, a thread's id, the name of one process or of a master and its workers, or a
 * container's id. If it names several processes, *OUT is the first and *GROUP tells the others.
 */
struct error *process_find(const char *text, string_list *warnings, struct process *out,
                           enum process_group *group);

/*
 * Checks that the process still exists and may be read. *READER_TID is a thread whose /proc
 * directory shows the address space. The main thread's directory does not after that thread
 * exits.
 */
struct error *process_open(const struct process *process, pid_t *reader_tid);

/* The tracer of another whymem detaches soon, so it is worth waiting for. */
bool process_is_whymem(pid_t pid);

/* Why the kernel refused access to PID. */
struct error *process_explain_refusal(pid_t pid);

/* Whether it has exited or been killed, even if its memory is still there. */
bool process_is_ending(pid_t pid);

struct error *process_explain_exit(pid_t pid);

/* Why the address space went away while it was being read: an exit, or an exec. */
struct error *process_explain_loss(pid_t pid);

/* Explains a refusal or a loss, depending on errno. */
struct error *process_explain_failure(pid_t pid);

#endif
