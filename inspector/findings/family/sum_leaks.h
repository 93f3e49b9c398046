/* The unreached blocks of several processes, by allocation stack or by type and size. */
#ifndef INSPECTOR_FINDINGS_FAMILY_SUM_LEAKS_H
#define INSPECTOR_FINDINGS_FAMILY_SUM_LEAKS_H

#include "inspector/findings/block_groups.h"
#include "inspector/findings/family/portions.h"

struct summed_leak {
    bool is_proven;
    struct block_group counts; /* its size is 0 if the sizes differ */
    const char *type;          /* may be NULL */
    portion_list portions;
    uint32_t example;       /* the member that has most of it, and gives the example's address */
    uint64_t example_bytes; /* that this member has */
};

/* All zero is empty. */
struct summed_leaks {
    VECTOR(struct summed_leak) list;
    struct names keys, types;
    struct block_group lost;
    uint64_t unexplained_blocks, unexplained_bytes, unwalked_bytes;
    bool is_counted, is_unproven; /* in some process */
};

/* Returns the sum that GROUP went into. It is valid until the next call. */
const struct summed_leak *summed_leaks_add(struct summed_leaks *sums, uint32_t member,
                                           const struct model *model,
                                           const struct block_group *group);

/* Adds what the process has in all, of which TOTAL is unreached. */
void summed_leaks_add_total(struct summed_leaks *sums, const struct model *model,
                            const struct block_group *total);
void summed_leaks_deinit(struct summed_leaks *sums);

#endif
