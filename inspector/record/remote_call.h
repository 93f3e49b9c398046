/* Has one of the target's threads load the recorder, or call it, while the others run. */
#ifndef INSPECTOR_RECORD_REMOTE_CALL_H
#define INSPECTOR_RECORD_REMOTE_CALL_H

#include "base/clock.h"
#include "inspector/target/options.h"
#include "inspector/target/process.h"
#include "recorder/format.h"

/* A program that has only just started has no C library yet, and gets this long to load one. */
#define REMOTE_CALL_START_CHECKS 20
#define REMOTE_CALL_START_INTERVAL (10 * MILLISECOND)

struct remote_call {
    const struct process *process;
    const struct capture_options *options;
    uint64_t function; /* the recorder's control function; 0 to load the recorder */
    struct recorder_request request;

    uint64_t held; /* nanoseconds: the longest that a thread was kept from its work */
    pid_t tid;
    int fd; /* in the target, of the library. The thread closes it once dlopen returns */
};

/* Why no thread of the process can be sent as long as a user leaves it so, or NULL. */
const char *remote_call_find_hindrance(pid_t tid);

struct error *remote_call_send(struct remote_call *remote_call);

#endif
