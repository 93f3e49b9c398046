/* The counters of Native Memory Tracking (NMT), if the JVM was started with it. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_NMT_H
#define INSPECTOR_RUNTIME_HOTSPOT_NMT_H

#include "inspector/runtime/hotspot/jvm.h"

struct nmt_category {
    char name[64];
    uint64_t blocks, bytes; /* from malloc, as requested */
};

struct nmt {
    bool is_on;
    VECTOR(struct nmt_category) categories; /* none if the counters cannot be found */
    uint64_t blocks, bytes;
    uint64_t overhead_bytes; /* an estimate of NMT's headers and malloc's rounding */
};

/* MAPPED_BLOCKS is the number of malloc blocks that have their own mapping. */
void nmt_read(const struct jvm *jvm, uint64_t mapped_blocks, struct nmt *out);
void nmt_deinit(struct nmt *nmt);

#endif
