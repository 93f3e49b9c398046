/* When a sleeping thread last ran, from the scheduler's own records in /proc. */
#ifndef INSPECTOR_TARGET_TRACE_SLEEP_TIME_H
#define INSPECTOR_TARGET_TRACE_SLEEP_TIME_H

#include <sched.h>

#include "base/range.h"

/* The scheduler has one clock for each processor. Initialize this structure to zero. */
struct processor_clocks {
    cpu_set_t tried, known;
    uint64_t behind[CPU_SETSIZE]; /* clock_now() minus the scheduler's clock; it may wrap around */
};

/* Narrows *MOMENT, the clock_now() interval in which the thread is known to have gone to sleep. Its
 * end remains a safe bound if the thread has not run since CLOCKS was initialized. */
void sleep_time_narrow(struct processor_clocks *clocks, pid_t tid, struct range *moment);

#endif
