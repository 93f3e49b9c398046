/* The counters of Native Memory Tracking (NMT), where the JVM was started with it. */
#ifndef INSPECTOR_JVM_TRACKING_H
#define INSPECTOR_JVM_TRACKING_H

#include "inspector/jvm/jvm.h"

struct tracking_category {
    char name[64];
    uint64_t blocks, bytes; /* from malloc, as asked for */
};

struct tracking {
    bool is_on;
    VECTOR(struct tracking_category) categories; /* none if the counters cannot be found */
    uint64_t blocks, bytes;
    uint64_t overhead_bytes; /* about what NMT's headers and malloc's rounding add to those */
};

/* MAPPED_BLOCKS is how many of malloc's have a mapping to themselves. */
void tracking_read(const struct jvm *jvm, uint64_t mapped_blocks, struct tracking *out);
void tracking_deinit(struct tracking *tracking);

#endif
