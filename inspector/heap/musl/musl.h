/*
 * What the files of this folder share. They read mallocng, the allocator of musl from 1.2.1. It
 * keeps up to 32 equal slots in a group. A group is a mapping, a slot of a larger group, or spare
 * bytes in a module's data that the loader has donated. Each has a record in a separate page.
 */
#ifndef INSPECTOR_HEAP_MUSL_MUSL_H
#define INSPECTOR_HEAP_MUSL_MUSL_H

#include "base/map.h"
#include "inspector/heap/slabs.h"

/* These do not depend on the size of the processor's pages. */
#define MUSL_PAGE UINT64_C(4096)
#define MUSL_UNIT UINT64_C(16)

struct musl_group {
    struct range range; /* with its header of one unit */
    uint64_t record, stride;
    uint32_t free_mask;
    uint8_t slot_count;
    bool is_mapped, is_donated;
    bool is_large; /* a mapping for one block that is too large for the size classes */
};

static inline uint64_t musl_slot_start(const struct musl_group *group, uint64_t index)
{
    return group->range.start + MUSL_UNIT + index * group->stride;
}

enum musl_slot_kind { MUSL_FREE, MUSL_BLOCK, MUSL_GROUP, MUSL_DAMAGED };

struct musl_slot {
    enum musl_slot_kind kind;
    struct range block;      /* all that the slot can hold, unless it is MUSL_BLOCK */
    struct musl_group group; /* for MUSL_GROUP */
};

/* What the runs of one part of the heap point at. */
struct musl_index {
    number_list starts;
    VECTOR(uint16_t) sizes;
};

struct musl {
    struct slabs slabs; /* it has no list, and serves for damage and for busy threads */
    struct range globals;
    range_list record_pages;
    VECTOR(struct musl_group) groups; /* those that are in no other, by address */
    struct map working_words;         /* of the threads that may be inside malloc */
    VECTOR(struct musl_index) indexes;
};

static inline bool musl_is_in_hand(const struct musl *musl, uint64_t record)
{
    return map_get(&musl->working_words, record) != MAP_ABSENT;
}

/* Finds malloc's state among the globals, and lists the pages of records. */
bool musl_find(struct musl *musl);

/* Lists the groups that are in no other. */
void musl_list_groups(struct musl *musl);

/* Fails if RECORD is no record, or is an unused or impossible one. */
bool musl_read_group(const struct musl *musl, uint64_t record, struct musl_group *out);

void musl_read_slot(const struct musl *musl, struct cursor *cursor, const struct musl_group *group,
                    unsigned index, struct musl_slot *out);

/* Gives the heap its blocks, areas and totals. */
struct error *musl_add_blocks(struct musl *musl);

extern const char musl_in_groups[];

#endif
