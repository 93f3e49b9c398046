/* The `cgroup` of `why`: what counts against the limit, beside the process itself. */
#ifndef INSPECTOR_CLI_COMMANDS_DESCRIBE_CGROUP_H
#define INSPECTOR_CLI_COMMANDS_DESCRIBE_CGROUP_H

#include "inspector/report/result.h"
#include "inspector/target/snapshot.h"

/* OWN is the target's anonymous memory. A new reference; JSON's null if there is no cgroup. */
json_t *describe_cgroup(const struct cgroup *cgroup, uint64_t own, const struct outside *outside);

/* The `cgroup` of `watch` and `diff`: when it reaches its limit at the rate between two samples.
 * BEFORE may be NULL. A new reference; JSON's null if there is no cgroup. */
json_t *describe_cgroup_trend(const struct cgroup_sample *before,
                              const struct cgroup_sample *after);

#endif
