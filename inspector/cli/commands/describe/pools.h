/* What results say of the buffers in a runtime's pools. */
#ifndef INSPECTOR_CLI_COMMANDS_DESCRIBE_POOLS_H
#define INSPECTOR_CLI_COMMANDS_DESCRIBE_POOLS_H

#include "inspector/findings/pools.h"
#include "inspector/report/result.h"

/* The pool's bytes by their state, or null. */
json_t *describe_pool(const struct model *model);

/* Sets `sampled_stacks`, if any of the buffers that this owner has were sampled. */
void describe_pool_samples(const struct model *model, uint32_t owner, json_t *out);

/* Sets what a row of lost buffers has apart from a row of lost blocks. */
void describe_lost_buffers(const struct model *model, const struct block_group *group, json_t *row);

/* For `who`: if ADDRESS is in a divided chunk, sets the verdict, owner and path of its part. */
void describe_pool_part(const struct model *model, uint64_t address, json_t *out);

#endif
