/* Holds the target still for a copy where that is possible, and lists its threads either way. */
#ifndef INSPECTOR_TARGET_TRACE_STOP_H
#define INSPECTOR_TARGET_TRACE_STOP_H

#include "inspector/target/trace/tracer.h"

struct stop {
    struct snapshot *snapshot;
    thread_list before; /* as /proc showed them just before the stop */
    struct tracer tracer;
    enum {
        STOP_TRACED,  /* by whymem */
        STOP_FOREIGN, /* a debugger or a signal has stopped it */
        STOP_NONE,    /* it keeps running */
    } kind;
    uint64_t switches; /* context switches of all threads, to detect later whether any has run */
    pid_t other_tracer;
    bool cannot_see_calls; /* so no thread can be stopped safely */
    pid_t woken;           /* a thread that ran during the copy, and could not be stopped in time */
};

/* Reads each thread's name and its kernel stack, which a stop would change. */
void stop_init(struct stop *stop, struct snapshot *snapshot);

/* Fills in the snapshot's threads. A request for a pause of 0 stops nothing. */
struct error *stop_begin(struct stop *stop, const struct tracer_request *request);

/* Whether no thread has run since stop_begin. */
bool stop_holds(const struct stop *stop);

/* Call this after a thread has run. Returns whether to copy again, and relists the threads if
 * so. */
bool stop_start_over(struct stop *stop);

/* Lets the target run, if it does not already. */
void stop_end(struct stop *stop);

/* Ends a stop that came at a bad moment. stop_begin may then be called again. */
void stop_cancel(struct stop *stop);

/* Adds the doubts about a snapshot that was taken this way. MAY_TRACK lets them suggest --track. */
void stop_explain(const struct stop *stop, uint64_t max_pause, bool is_torn, bool may_track);

void stop_deinit(struct stop *stop);

#endif
