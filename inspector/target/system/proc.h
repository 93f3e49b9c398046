/* Parses the text files in /proc that describe processes, threads and mappings. */
#ifndef INSPECTOR_TARGET_SYSTEM_PROC_H
#define INSPECTOR_TARGET_SYSTEM_PROC_H

#include <sys/types.h>

#include "inspector/target/system/mapping.h"

typedef VECTOR(pid_t) pid_list;

/* The value on the line of TEXT whose first word is KEY, without leading blanks; or NULL. */
const char *proc_field(const char *text, const char *key);
uint64_t proc_field_number(const char *text, const char *key);

struct proc_status {
    char state;
    pid_t process, parent, tracer;
    pid_t own_id; /* in its own pid namespace */
    uid_t user, effective_user;
    bool has_memory;   /* false for a kernel thread and a zombie */
    uint64_t switches; /* grows whenever the thread goes to sleep or stops */
    bool has_seccomp;
    bool has_blocked_signal; /* a blocked signal is pending */
    bool has_process_signal; /* a signal that this thread would take is pending for the process */
    uint64_t caught_signals; /* those that have a handler; signal 1 is the lowest bit */
    uint64_t due_signals;    /* pending and not blocked; the process's count for its first thread */
};

static inline bool proc_catches(const struct proc_status *status, int signal)
{
    return status->caught_signals >> (signal - 1) & 1;
}

/* ID is a thread or a process. Returns false if it does not exist. */
bool proc_read_status(pid_t id, struct proc_status *out);

/* Whether the thread or process exists, but the kernel gives it no file of this name. */
bool proc_lacks_file(pid_t id, const char *name);

/* How a thread names its own directory. /proc/self is useless once the main thread has exited, but
 * RHEL 7 has no /proc/thread-self. */
const char *proc_own_directory(void);

/* The short name of any thread or process; empty if it is gone. */
void proc_read_name(pid_t id, size_t capacity, char *out);

/* Replaces OUT with the sorted thread ids of PID, or with all process ids if PID is 0. */
void proc_list(pid_t pid, pid_list *out);

/*
 * WITH_SIZES reads smaps, which costs a walk of the page tables, and advances the progress by the
 * resident bytes. Returns false with errno set.
 */
bool proc_read_mappings(pid_t id, bool with_sizes, mapping_list *out);

/* The kernel's running count, which is cheap and may be slightly off. 0 without an address
 * space. */
uint64_t proc_read_resident_bytes(pid_t id);

/* The most that has ever been resident. */
uint64_t proc_read_peak_bytes(pid_t id);

/* mountinfo escapes spaces and backslashes as \ooo. systemd's names often have them. */
void proc_unescape_path(char *path);

/* Opens the thread's root directory. Returns AT_FDCWD for whymem's own root, to avoid openat2. */
int proc_open_root(pid_t tid);

/* The program's path, or NULL. The caller frees it. */
char *proc_read_executable(pid_t tid);

void proc_read_auxiliary_vector(pid_t tid, number_list *out);

struct system_call {
    int64_t number; /* negative outside a system call, such as during a page fault */
    uint64_t arguments[6], sp, pc;
};

/* Parses the text of /proc/TID/syscall, which may be NULL. Returns false if the thread runs. */
bool proc_parse_call(const char *text, struct system_call *out);

struct proc_stat {
    char state;
    pid_t parent;
    uint64_t threads, start_time;
    bool is_kernel_thread;
};

/* Returns false if the process does not exist. */
bool proc_read_stat(pid_t pid, struct proc_stat *out);

/* Field number FIELD of /proc/ID/stat, as proc(5) counts them; or 0. */
uint64_t proc_read_stat_field(pid_t id, int field);

#endif
