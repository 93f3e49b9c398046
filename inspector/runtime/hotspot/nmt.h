/* The counters of Native Memory Tracking (NMT), where the JVM was started with it. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_NMT_H
#define INSPECTOR_RUNTIME_HOTSPOT_NMT_H

#include "inspector/runtime/hotspot/jvm.h"

struct nmt_category {
    char name[64];
    uint64_t blocks, bytes; /* from malloc, as asked for */
};

struct nmt {
    bool is_on;
    VECTOR(struct nmt_category) categories; /* none if the counters cannot be found */
    uint64_t blocks, bytes;
    uint64_t overhead_bytes; /* about what NMT's headers and malloc's rounding add to those */
};

/* MAPPED_BLOCKS is how many of malloc's have a mapping to themselves. */
void nmt_read(const struct jvm *jvm, uint64_t mapped_blocks, struct nmt *out);
void nmt_deinit(struct nmt *nmt);

#endif
