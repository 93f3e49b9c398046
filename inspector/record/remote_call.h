/* Makes one of the target's threads load or call the recorder, while the others keep running. */
#ifndef INSPECTOR_RECORD_REMOTE_CALL_H
#define INSPECTOR_RECORD_REMOTE_CALL_H

#include "base/clock.h"
#include "inspector/target/options.h"
#include "inspector/target/process.h"
#include "recorder/format.h"

/* A program that has just started has no C library yet. Wait this long for it to load one. */
#define REMOTE_CALL_START_CHECKS 20
#define REMOTE_CALL_START_INTERVAL (10 * MILLISECOND)

struct remote_call {
    const struct process *process;
    const struct capture_options *options;
    uint64_t function; /* the recorder's control function; 0 to load the recorder */
    struct recorder_request request;

    uint64_t held; /* the longest that a thread was stopped, in nanoseconds */
    pid_t tid;
    int fd; /* the target's descriptor of the library, which the thread closes after dlopen */
};

/* Why no thread can be borrowed until the user acts (a debugger or a stop signal), or NULL. */
const char *remote_call_find_blocker(pid_t tid);

struct error *remote_call_send(struct remote_call *remote_call);

#endif
