/* The parts of `why` that are the same for one process and for a family. */
#ifndef INSPECTOR_CLI_COMMANDS_WHY_H
#define INSPECTOR_CLI_COMMANDS_WHY_H

#include "inspector/cli/commands/describe/frames.h"
#include "inspector/findings/wording/wording.h"

json_t *why_describe_process(const struct model *model);
void why_describe_footprint(const struct footprint *footprint, json_t *out);
void why_describe_ledger(const uint64_t ledger[KIND_COUNT], json_t *extras);

/* The finding that WORDING was written for. */
void why_describe_finding(struct frame_namer *namer, const struct wording *wording, json_t *row);

/* Its sentences alone. */
void why_describe_wording(const struct wording *wording, json_t *row);

#endif
