/* The threshold of `watch --above`, and the wait for the process to cross it. */
#ifndef INSPECTOR_CLI_COMMANDS_THRESHOLD_H
#define INSPECTOR_CLI_COMMANDS_THRESHOLD_H

#include "inspector/cli/options.h"

struct threshold {
    const struct options *options;
    pid_t tid;           /* of a thread that shows the process's memory; 0 for a family */
    uint64_t bytes;      /* resident; UINT64_MAX if there is no threshold */
    uint64_t peak_bytes; /* that the process had had at the last tick */
    uint64_t deadline;   /* of the wait */
};

/* Call this at each tick. A share of the limit is for all that the cgroup cannot reclaim, so the
 * resident size that crosses it depends on what else is in the cgroup. */
struct error *threshold_update(struct threshold *threshold, uint64_t resident_bytes,
                               const struct cgroup_sample *cgroup);

/* Returns true as soon as the process is above the threshold, and false at the deadline. */
bool threshold_wait(const struct threshold *threshold);

/* The peak that the process has reached above the threshold since the last call, or 0. */
uint64_t threshold_take_peak(struct threshold *threshold);

/* Whether a snapshot with this resident size has the spike. */
bool threshold_is_caught(const struct threshold *threshold, uint64_t resident_bytes);

#endif
