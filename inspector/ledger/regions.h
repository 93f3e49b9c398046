/* The address space in regions of one purpose each, and the ledger: resident bytes by kind. */
#ifndef INSPECTOR_LEDGER_REGIONS_H
#define INSPECTOR_LEDGER_REGIONS_H

#include "inspector/record/recording.h"
#include "inspector/runtime/runtime.h"

/* Where two claim the same memory, the earlier wins. */
enum region_role {
    ROLE_UNWALKED = HEAP_AREA_UNWALKED, /* inside an arena, but damaged or not malloc's */
    ROLE_ARENA = HEAP_AREA_ARENA,
    ROLE_SINGLE_BLOCK = HEAP_AREA_BLOCK,
    ROLE_STACK,
    ROLE_RECORDER,
    ROLE_MODULE,
    ROLE_THREAD_LOCALS, /* of a thread that has them apart from its stack */
    ROLE_RUNTIME,
    ROLE_MAPPING, /* nothing is known but what the kernel says */
    ROLE_COUNT
};

struct region {
    struct range range; /* within one mapping */
    const struct mapping *mapping;
    enum region_role role;
    uint32_t index; /* of the heap's area, thread area, module or runtime's area, if it has one */
    enum memory_kind kind; /* in an arena, whichever of used and free has more */
    uint64_t resident_bytes, free_resident_bytes, swapped_bytes, huge_bytes;
};

struct regions {
    const struct heap *heap;
    const thread_area_list *threads;
    const struct recording *recording;      /* NULL if there is none */
    const struct runtime_instance *managed; /* the runtime whose objects can be read, or NULL */

    runtime_area_list runtime_areas;
    bool has_used_heap;       /* whether the runtime says which parts of its heap have objects */
    uint64_t used_heap_bytes; /* the resident bytes of those */
    range_list repeats;       /* resident pages that are also mapped lower down, and count there */
    VECTOR(struct region) list; /* in address order */
    uint64_t ledger[KIND_COUNT];
    uint64_t resident_bytes, swapped_bytes, huge_bytes, hugetlb_bytes, repeated_bytes;
};

struct regions *regions_create(const struct heap *heap, const thread_area_list *threads,
                               const struct runtime_instance *managed,
                               const runtime_area_list *areas, const struct recording *recording);
void regions_destroy(struct regions *regions);

/* Whether the region is a mapping that a pointer can hold, as it would a block. */
bool regions_may_be_held(const struct regions *regions, const struct region *region);

/* The heap of the managed runtime. The caller destroys it. */
struct managed_heap *regions_open_managed_heap(const struct regions *regions,
                                               struct reference_sink sink);

/* The caller frees it. */
char *regions_label(const struct regions *regions, const struct region *region);

#endif
