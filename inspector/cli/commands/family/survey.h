/* A family that has been read, with the parts of results that needed each process's snapshot. */
#ifndef INSPECTOR_CLI_COMMANDS_FAMILY_SURVEY_H
#define INSPECTOR_CLI_COMMANDS_FAMILY_SURVEY_H

#include "inspector/cli/session.h"
#include "inspector/findings/family/wording.h"

/* What the process that has most of a sum says of it. */
struct example {
    json_t *row;
    struct wording wording; /* of a finding; only its sentences are valid */
};

typedef VECTOR(struct example) example_list;

struct survey {
    struct family family;
    example_list findings, leaks; /* by the sum's number */
    json_t *process;              /* as `why` describes the target; else the first that was read */
    bool is_filtered;             /* its leaks are only those of some sizes or types */
};

/* Reads the family, unless the session has it already. The session keeps it. */
struct error *survey_require(const struct request *request, const struct survey **out);

/* Gives the ledger alone, and stops no process. The caller deinitializes FAMILY. */
struct error *survey_glance(const struct request *request, struct family *family);

/* Adds what every result on a family has: the capture, the warnings, and the processes. */
void survey_describe(const struct request *request, const struct family *family,
                     struct result *result);

/* Like describe_allocator, with the allocator of the survey's `process`. */
void survey_describe_allocator(const struct survey *survey, bool are_known, struct result *result);

/* Sets `pids`, and `outlier` unless the processes have the memory in common. */
void survey_describe_portions(const struct family *family, const portion_list *portions,
                              bool is_common, json_t *row);

#endif
