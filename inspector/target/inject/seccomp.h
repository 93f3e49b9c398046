/* Checks whether a thread's seccomp filters would allow a system call that whymem injects. */
#ifndef INSPECTOR_TARGET_INJECT_SECCOMP_H
#define INSPECTOR_TARGET_INJECT_SECCOMP_H

#include <linux/seccomp.h>
#include <sys/types.h>

enum seccomp_verdict {
    SECCOMP_ALLOWS,
    SECCOMP_FORBIDS, /* it would fail, raise a signal, or kill */
    SECCOMP_HIDDEN,  /* reading a filter needs CAP_SYS_ADMIN */
};

/* The caller has stopped the thread with ptrace. */
enum seccomp_verdict seccomp_check(pid_t tid, const struct seccomp_data *call);

#endif
