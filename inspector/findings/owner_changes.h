/*
 * Blocks that one process has in two snapshots, and who holds them in each. It keeps a sample that
 * is spread evenly over their bytes, so it can outlive the first snapshot at a fixed cost.
 */
#ifndef INSPECTOR_FINDINGS_OWNER_CHANGES_H
#define INSPECTOR_FINDINGS_OWNER_CHANGES_H

#include "base/map.h"
#include "inspector/ownership/ownership.h"

struct owner_change {
    struct range block;
    uint64_t bytes; /* that this sample stands for */
    uint32_t from, to;
};

typedef VECTOR(struct owner_change) owner_change_list;

/* Samples the earlier snapshot. LABELS gives the caller's number for each owner. */
void owner_changes_begin(owner_change_list *samples, const struct ownership *ownership,
                         const uint32_t *labels);

/* A block that the later snapshot lacks is left with MAP_ABSENT. */
void owner_changes_end(owner_change_list *samples, const struct ownership *ownership,
                       const uint32_t *labels);

#endif
