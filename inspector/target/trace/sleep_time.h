/* When a sleeping thread last ran, from the scheduler's own records in /proc. */
#ifndef INSPECTOR_TARGET_TRACE_SLEEP_TIME_H
#define INSPECTOR_TARGET_TRACE_SLEEP_TIME_H

#include <sched.h>

#include "base/range.h"

/* The scheduler has a clock for each processor. All zero is ready for use. */
struct processor_clocks {
    cpu_set_t tried, known;
    uint64_t behind[CPU_SETSIZE]; /* clock_now(), less the scheduler's clock; it may wrap around */
};

/*
 * Narrows *MOMENT, a span on the clock of clock_now() in which the thread is known to have gone to
 * sleep. Its end stays a safe bound, provided that the thread has not run since CLOCKS was new.
 */
void sleep_time_narrow(struct processor_clocks *clocks, pid_t tid, struct range *moment);

#endif
