/*
 * Has one of the target's threads load the recorder, or call it. The thread is held only to be set
 * on its way. It makes the call untraced, while the others run, and returns to its work by itself.
 */
#ifndef INSPECTOR_RECORD_ERRAND_H
#define INSPECTOR_RECORD_ERRAND_H

#include "inspector/target/options.h"
#include "inspector/target/process.h"
#include "recorder/format.h"

struct errand {
    const struct process *process;
    const struct capture_options *options;
    uint64_t function; /* the recorder's control function; 0 to load the recorder */
    struct recorder_request request;

    uint64_t held; /* nanoseconds: the longest that a thread was stopped */
    pid_t tid;
    int fd; /* in the target, of the library. The thread closes it once dlopen returns */
};

struct error *errand_send(struct errand *errand);

#endif
