/* What a capture copies, and in what order. The pause may end at any point in that order. */
#ifndef INSPECTOR_TARGET_LIVE_PLAN_H
#define INSPECTOR_TARGET_LIVE_PLAN_H

#include "inspector/target/snapshot.h"

/* Of the heaps that glibc maps for its arenas. */
#define ARENA_HEAP_ALIGNMENT (64 * MIB)

enum need {
    NEED_STACKS,
    NEED_MODULE_DATA, /* with the allocator's state */
    NEED_HEAPS,
    NEED_OTHER_PRIVATE,
    NEED_BULK,       /* a language runtime's heap, which may be far larger than all the rest */
    NEED_SHARED,     /* other processes write to it too, so no pause makes it exact */
    NEED_UNSEARCHED, /* shared memory beyond the limit */
    NEED_NOTHING,    /* it can be read from a file, or must not be read */
};

struct plan_part {
    struct range range;
    const struct mapping *mapping;
    enum need need;
};

typedef VECTOR(struct plan_part) capture_plan;

/* Divides all of MAPPINGS into parts, in address order. The stacks are added to URGENT. */
void plan_build(const mapping_list *mappings, const thread_list *threads, range_list *urgent,
                struct range bulk, capture_plan *out);

/* The last need that SCOPE includes, or -1. */
int plan_last_need(enum snapshot_scope scope);

/* About how many bytes the copy will take, from the sizes in smaps. */
uint64_t plan_estimate(const mapping_list *mappings, size_t thread_count, enum snapshot_scope scope,
                       bool with_swapped);

#endif
