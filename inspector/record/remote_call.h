/* Makes one of the target's threads call a function, while the others keep running. */
#ifndef INSPECTOR_RECORD_REMOTE_CALL_H
#define INSPECTOR_RECORD_REMOTE_CALL_H

#include "base/clock.h"
#include "inspector/heap/trimmers.h"
#include "inspector/target/options.h"
#include "inspector/target/system/process.h"
#include "inspector/target/trace/injection.h"

/* A program that has just started has no C library yet. Wait this long for it to load one. */
#define REMOTE_CALL_START_CHECKS 20
#define REMOTE_CALL_START_INTERVAL (10 * MILLISECOND)

struct remote_call {
    const struct process *process;
    const struct capture_options *options;
    const struct remote_task *task;
    const void *context; /* the task's own */

    uint64_t held; /* the longest that a thread was stopped, in nanoseconds */
    pid_t tid;
    int fd;               /* a descriptor in the target, which the thread closes after the call */
    bool has_returned;    /* false if the thread was left to finish the call by itself */
    const char *obstacle; /* a literal, which ends all further tries */
};

/* The process as the tracer has last seen it. */
struct remote_target {
    struct snapshot *preview;
    struct malloc_provider provider;
    struct injector injector;
    struct injected_function function;
    struct trimmer trimmer; /* if the function is an allocator's */
};

/* What is to be called. These functions run in the tracer, which is a child process. */
struct remote_task {
    /* Fills in the target's function. Returns false if the process now runs another program. */
    bool (*prepare)(const struct remote_call *remote_call, struct remote_target *target);
    /* Checks the system calls that the function makes. */
    enum seccomp_verdict (*check_filter)(const struct remote_call *remote_call,
                                         const struct remote_target *target, pid_t tid);
    /* Returns whether the borrowed thread is set to call the function. It may set the obstacle. */
    bool (*send)(struct remote_call *remote_call, const struct remote_target *target,
                 struct injection *injection);
    const char *if_forbidden, *if_no_thread; /* each has a cause and a cure */
};

enum seccomp_verdict remote_call_check(const struct remote_target *target, pid_t tid,
                                       const struct injected_call *calls, size_t count);

/* musl's shared library, which is also its loader; or NULL. */
struct module *remote_call_find_musl(const struct snapshot *preview);

/* Why no thread can be borrowed until the user acts (a debugger or a stop signal), or NULL. */
const char *remote_call_find_blocker(pid_t tid);

struct error *remote_call_send(struct remote_call *remote_call);

/* Whether the process has exited or called exec. Ask after a failure, since those look like any. */
bool remote_call_has_lost_target(const struct snapshot *preview);

#endif
