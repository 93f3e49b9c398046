/* One mapping of the target's address space, as /proc/PID/maps or a core lists it. */
#ifndef INSPECTOR_TARGET_SYSTEM_MAPPING_H
#define INSPECTOR_TARGET_SYSTEM_MAPPING_H

#include "symbols/module.h"

enum mapping_type {
    MAPPING_ANONYMOUS, /* private, and zero until written */
    MAPPING_FILE,
    MAPPING_SHARED_MEMORY, /* shared, and not backed by a file on disk */
    MAPPING_SPECIAL,       /* of the kernel or a device; reading it may have side effects */
};

struct mapped_file {
    int fd;
    struct file_image image;
};

struct mapping {
    struct range range;
    enum mapping_type type;
    bool readable, writable, executable, shared, deleted, hugetlb;
    bool unreserved, not_forked, fault_handled; /* MAP_NORESERVE; not in a fork; userfaultfd */
    bool asks_for_huge;                         /* MADV_HUGEPAGE */
    uint64_t file_offset, device, inode;
    char *path; /* without " (deleted)"; "[heap]" and the like; or empty */
    /* From smaps, read shortly before the stop. */
    uint64_t resident_bytes, anonymous_bytes, shared_bytes, swapped_bytes, huge_bytes;
    uint64_t lazily_freed_bytes; /* resident, but marked MADV_FREE */
    uint64_t proportional_bytes; /* each page, divided by the number of its users */
    struct mapped_file file;     /* without an image unless code_files.h has opened it */
};

typedef VECTOR(struct mapping) mapping_list;

/* Sets the path without any " (deleted)" suffix, and derives the mapping's type from it. */
void mapping_set_path(struct mapping *mapping, const char *path, size_t length);

/* Whether this is one of ZGC's views of the Java heap, which is shared memory. */
static inline bool mapping_is_java_heap(const struct mapping *mapping)
{
    return mapping && mapping->type != MAPPING_ANONYMOUS && mapping->deleted &&
           starts_with(lbasename(mapping->path) + (starts_with(mapping->path, "/memfd:") ? 6 : 0),
                       "java_heap");
}

/* The highest bit of an address in ZGC's heap picks the view, and the others are an offset. */
static inline uint64_t mapping_view_of(uint64_t address)
{
    return UINT64_C(1) << (63 - __builtin_clzll(address | 1));
}

/* Removes a " (deleted)" suffix from PATH, and returns whether it had one. */
bool path_strip_deleted(char *path);

/* Whether a file with this name, in any directory, is mapped. */
bool mapping_list_has_file(const mapping_list *mappings, const char *name);

uint64_t mapping_list_anonymous_bytes(const mapping_list *mappings);

/* The C library's code, found from the mappings alone. It is empty in a static program. */
struct range mapping_list_libc_code(const mapping_list *mappings);

/* What a process costs, by the kernel's counts. */
struct footprint {
    uint64_t resident_bytes, proportional_bytes, private_bytes, swapped_bytes;
};

struct footprint mapping_list_footprint(const mapping_list *mappings);

/* Sorts the mappings, and drops each one that overlaps an earlier one. */
void mapping_list_normalize(mapping_list *mappings);

void mapping_list_deinit(mapping_list *mappings);

#endif
