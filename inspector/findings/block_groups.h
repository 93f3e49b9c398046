/* Counts used blocks in groups, for `blocks`, `leaks` and the findings. */
#ifndef INSPECTOR_FINDINGS_BLOCK_GROUPS_H
#define INSPECTOR_FINDINGS_BLOCK_GROUPS_H

#include "inspector/findings/sites.h"

struct block_filter {
    uint64_t smallest, largest; /* inclusive */
    const char *type;           /* a part of the type's name, or NULL */
    uint32_t owner;             /* anything but ANY_OWNER needs the model's ownership */
    const uint64_t *skipped;    /* a bitmap of blocks to leave out, by their numbers; or NULL */
};

#define ALL_BLOCKS ((struct block_filter){0, UINT64_MAX, NULL, ANY_OWNER, NULL})

enum grouping {
    GROUP_BY_SIZE = 1,
    GROUP_BY_TYPE = 2,
    GROUP_BY_ARENA = 4,
    GROUP_BY_STACK = 8, /* for a recorded block, this replaces the other flags */
};

struct block_group {
    uint64_t size; /* size, type and arena are set only if the grouping has them */
    uint32_t type;
    uint32_t arena;
    uint32_t stack; /* NO_STACK unless it is grouped by that */
    uint64_t blocks, bytes, resident_bytes;
    uint64_t direct_blocks, direct_bytes; /* that no other block holds; only with an owner */
    uint64_t example;                     /* an address, of a direct block if there is one */
};

/* Adds only the counts. */
void block_group_add(struct block_group *sum, const struct block_group *more);

struct block_groups {
    VECTOR(struct block_group) groups; /* largest first */
    struct block_group total;
};

/* GROUPING is any of the flags together. */
struct error *block_groups_count(struct model *model, const struct block_filter *filter,
                                 unsigned grouping, struct block_groups *out);
void block_groups_deinit(struct block_groups *block_groups);

/* The addresses of the COUNT blocks that pass the filter, largest first, in the workspace. */
struct error *block_groups_list(struct model *model, const struct block_filter *filter,
                                uint64_t count, uint64_t **out);

#endif
