/*
 * Fragmentation, for any allocator. Free memory between used blocks cannot go back to the kernel
 * as a whole. A block pins the resident free memory just below it, if that is larger than itself.
 */
#ifndef INSPECTOR_FINDINGS_PINNING_H
#define INSPECTOR_FINDINGS_PINNING_H

#include "inspector/findings/model.h"

struct pinning_group {
    uint64_t key; /* the blocks' size, or their owner's number */
    uint64_t blocks, bytes, pinned_bytes;
};

typedef VECTOR(struct pinning_group) pinning_group_list;

/* Each list has the groups that pin most first. */
struct pinning {
    struct pinning_group total;
    pinning_group_list by_size, by_owner;
};

/* It finds nothing unless a notable part of the heap is free. The owners need the ownership. */
void pinning_init(struct pinning *pinning, const struct model *model, bool with_owners);
void pinning_deinit(struct pinning *pinning);

#endif
