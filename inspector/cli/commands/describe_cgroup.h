/* The `cgroup` of `why`: what counts against the limit, beside the process itself. */
#ifndef INSPECTOR_CLI_COMMANDS_DESCRIBE_CGROUP_H
#define INSPECTOR_CLI_COMMANDS_DESCRIBE_CGROUP_H

#include "inspector/report/result.h"
#include "inspector/target/snapshot.h"

/* A new reference; JSON's null if the snapshot has no cgroup. */
json_t *describe_cgroup(const struct snapshot *snapshot);

#endif
