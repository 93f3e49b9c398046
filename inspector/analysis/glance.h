/* A ledger from the shapes of the mappings and a JVM's tables alone, for which nothing stops. */
#ifndef INSPECTOR_ANALYSIS_GLANCE_H
#define INSPECTOR_ANALYSIS_GLANCE_H

#include "inspector/analysis/regions.h"

struct glance {
    /* The arenas as a whole are under KIND_MALLOC_USED. Mapped chunks pass for anonymous. */
    uint64_t ledger[KIND_COUNT];
    uint64_t resident_bytes, swapped_bytes;
};

/* The mappings have their sizes. PREVIEW is of the same process if that has a JVM, else NULL. */
struct glance glance_at(const mapping_list *mappings, const struct snapshot *preview);

#endif
