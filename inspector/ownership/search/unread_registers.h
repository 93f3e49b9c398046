/*
 * /proc gives only some registers of a thread that was not stopped. Each of the others could hold
 * the only pointer to a group of blocks, which would then look lost.
 */
#ifndef INSPECTOR_OWNERSHIP_SEARCH_UNREAD_REGISTERS_H
#define INSPECTOR_OWNERSHIP_SEARCH_UNREAD_REGISTERS_H

#include "inspector/ownership/ownership.h"

struct lost_group {
    uint32_t node; /* the block that leads to the others */
    uint64_t start, bytes;
};

typedef VECTOR(struct lost_group) lost_group_list;

/*
 * Once the lost blocks are marked: the groups that such registers may hold, at most one for each.
 * If there are any, the links of the lost blocks are spoilt, and they must be marked again.
 */
void unread_registers_find_groups(struct ownership *ownership, lost_group_list *out);

#endif
