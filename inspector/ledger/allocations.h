/*
 * The recorded allocations that are still there, after a check against the regions and the heap.
 * What was freed without the recorder seeing it, or is counted elsewhere, is left out.
 */
#ifndef INSPECTOR_LEDGER_ALLOCATIONS_H
#define INSPECTOR_LEDGER_ALLOCATIONS_H

#include "inspector/ledger/regions.h"

#define NO_STACK UINT32_MAX

/* Each list is in address order. A thread's range is its stack. */
struct live_allocations {
    const struct recording *recording; /* NULL if there is none, and then the lists are empty */
    struct allocations blocks, mappings, threads;
};

void allocations_init(struct live_allocations *live, const struct regions *regions,
                      doubt_list *doubts);
void allocations_deinit(struct live_allocations *live);

/* The block, mapping or thread's stack that holds ADDRESS, or NULL. */
const struct allocation *allocations_find(const struct live_allocations *live, uint64_t address);

/* The stack that allocated what begins at ADDRESS, or NO_STACK. */
uint32_t allocations_stack_of(const struct live_allocations *live, uint64_t address);

#endif
