/* The buffers in a runtime's pools: which are lost, and which code took them. */
#ifndef INSPECTOR_FINDINGS_POOLS_H
#define INSPECTOR_FINDINGS_POOLS_H

#include "inspector/findings/block_groups.h"

/* NULL unless the owners are known and a pool has been divided. */
static inline const struct pools *model_pools(const struct model *model)
{
    const struct claims *claims = model->ownership ? model->ownership->claims : NULL;
    return claims && claims->pools.managed ? &claims->pools : NULL;
}

/*
 * Counts the lost buffers that pass the filter: by size, or each in a group of its own. Buffers
 * whose sizes are not known have groups with the size 0.
 */
void pools_count_lost(const struct model *model, const struct block_filter *filter, bool singly,
                      struct block_groups *out);

/* Tells of chunks that were dropped together with their buffers, if there are any. */
void pools_add_note(const struct model *model, string_list *notes);

struct pool_samples {
    VECTOR(struct pool_sample) list; /* one for each stack, the most frequent first */
    uint64_t count;
};

/* The samples of the buffers that this owner has. It may be the owner of lost blocks. */
void pools_find_samples(const struct model *model, uint32_t owner, struct pool_samples *out);
void pool_samples_deinit(struct pool_samples *samples);

#endif
