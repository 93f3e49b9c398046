/* Counts used blocks in groups, for `blocks`, `leaks` and the findings. */
#ifndef INSPECTOR_ANALYSIS_CENSUS_H
#define INSPECTOR_ANALYSIS_CENSUS_H

#include "inspector/analysis/sites.h"

#define ANY_OWNER UINT32_MAX

struct block_filter {
    uint64_t smallest, largest; /* inclusive */
    const char *type;           /* a part of the type's name, or NULL */
    uint32_t owner;             /* other than ANY_OWNER, it needs the ownership */
};

#define ALL_BLOCKS ((struct block_filter){0, UINT64_MAX, NULL, ANY_OWNER})

enum grouping {
    GROUP_BY_SIZE = 1,
    GROUP_BY_TYPE = 2,
    GROUP_BY_ARENA = 4,
    GROUP_BY_STACK = 8, /* for a block that was recorded, in place of the others */
};

struct block_group {
    uint64_t size; /* of these three, those that the grouping has */
    uint32_t type;
    int arena;
    uint32_t stack; /* NO_STACK unless it is grouped by that */
    uint64_t blocks, bytes, resident_bytes;
    uint64_t direct_blocks, direct_bytes; /* that no other node holds; with an owner only */
    uint64_t example;                     /* an address, of a direct block if there is one */
};

struct census {
    VECTOR(struct block_group) groups; /* largest first */
    struct block_group total;
};

/* GROUPING is any of the flags together. */
struct error *census_take(struct model *model, const struct block_filter *filter, unsigned grouping,
                          struct census *out);
void census_deinit(struct census *census);

/* The addresses of the COUNT blocks that pass the filter, largest first, in the workspace. */
struct error *census_list(struct model *model, const struct block_filter *filter, uint64_t count,
                          uint64_t **out);

#endif
