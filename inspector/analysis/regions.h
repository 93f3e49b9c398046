/* The address space in regions of one purpose each, and the ledger: their resident bytes by kind.
 */
#ifndef INSPECTOR_ANALYSIS_REGIONS_H
#define INSPECTOR_ANALYSIS_REGIONS_H

#include "inspector/heap/heap.h"
#include "inspector/jvm/areas.h"
#include "inspector/record/recording.h"

enum memory_kind {
    KIND_MALLOC_USED,
    KIND_MALLOC_FREE,
    KIND_THREAD_STACK,
    KIND_JAVA_HEAP, /* these five in the order of jvm_purpose */
    KIND_JVM_CODE,
    KIND_JVM_METASPACE,
    KIND_JVM_GC,
    KIND_JVM_OTHER,
    KIND_FILE,
    KIND_SHARED,
    KIND_ANONYMOUS,
    KIND_RECORDER,
    KIND_COUNT
};

/* As JSON spells it. */
const char *memory_kind_name(enum memory_kind kind);

/* Where two claim the same memory, the earlier wins. */
enum region_role {
    ROLE_UNWALKED, /* inside an arena, but damaged or not malloc's */
    ROLE_ARENA,
    ROLE_MAPPED_CHUNK,
    ROLE_STACK,
    ROLE_RECORDER,
    ROLE_MODULE,
    ROLE_THREAD_LOCALS, /* of a thread that has them apart from its stack */
    ROLE_JVM,
    ROLE_MAPPING, /* nothing is known but what the kernel says */
    ROLE_COUNT
};

struct region {
    struct range range; /* within one mapping */
    const struct mapping *mapping;
    enum region_role role;
    uint32_t index;        /* of the span, thread area, module or JVM area, if it has one */
    enum memory_kind kind; /* in an arena, whichever of used and free has more */
    uint64_t resident_bytes, free_resident_bytes, swapped_bytes, huge_bytes;
};

struct regions {
    const struct heap *heap;
    const thread_area_list *threads;
    const struct recording *recording; /* NULL if there is none */
    const struct jvm *jvm;             /* NULL unless there is one whose objects can be read */

    jvm_area_list jvm_areas; /* with the collector's tables */
    range_list
        repeats; /* resident pages that are also mapped at a lower address, and count there */
    VECTOR(struct region) list; /* in address order */
    uint64_t ledger[KIND_COUNT];
    uint64_t resident_bytes, swapped_bytes, huge_bytes, hugetlb_bytes, repeated_bytes;
};

struct regions *regions_create(const struct heap *heap, const thread_area_list *threads,
                               const struct jvm *jvm, const jvm_area_list *jvm_areas,
                               const struct recording *recording);
void regions_destroy(struct regions *regions);

/* The caller frees it. */
char *regions_label(const struct regions *regions, const struct region *region);

#endif
