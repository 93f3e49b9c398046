/* Memory outside the resident set, as parts of results. */
#ifndef INSPECTOR_CLI_COMMANDS_DESCRIBE_OUTSIDE_H
#define INSPECTOR_CLI_COMMANDS_DESCRIBE_OUTSIDE_H

#include "inspector/findings/outside/groups.h"
#include "inspector/report/result.h"

/* From each kind to its bytes. A new reference; JSON's null if they are unknown. */
json_t *describe_outside(const struct outside *outside);

/* Adds the keys that only a row on outside memory has. */
void describe_outside_group(const struct outside_group *group, const struct cgroup *cgroup,
                            json_t *row);

#endif
