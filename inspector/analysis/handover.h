/*
 * Blocks that one process has in two snapshots, and who holds them in each. It keeps a sample that
 * is even over their bytes, so that it outlives the first snapshot at a fixed cost.
 */
#ifndef INSPECTOR_ANALYSIS_HANDOVER_H
#define INSPECTOR_ANALYSIS_HANDOVER_H

#include "base/map.h"
#include "inspector/analysis/ownership.h"

struct handover {
    struct range block;
    uint64_t bytes; /* that it stands for */
    uint32_t from, to;
};

typedef VECTOR(struct handover) handover_list;

/* Samples the earlier snapshot. LABELS gives the caller's number for each owner. */
void handovers_begin(handover_list *samples, const struct ownership *ownership,
                     const uint32_t *labels);

/* A block that the later snapshot lacks is left with MAP_ABSENT. */
void handovers_end(handover_list *samples, const struct ownership *ownership,
                   const uint32_t *labels);

#endif
