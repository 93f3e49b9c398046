/* Lists the processes that --tree and --cgroup read as one. */
#ifndef INSPECTOR_TARGET_FAMILY_RELATIVES_H
#define INSPECTOR_TARGET_FAMILY_RELATIVES_H

#include "inspector/target/system/process.h"

#define NO_RELATIVE UINT32_MAX

struct relative {
    struct process process;
    char name[64];
    uint32_t parent; /* its place in the list, or NO_RELATIVE */
    bool has_children;
    const char *exclusion; /* why it must not be read; or NULL */
};

struct relatives {
    VECTOR(struct relative) list; /* a parent comes before its children */
    char *cgroup;                 /* NULL for a tree */
};

/* Lists neither this whymem, nor zombies and kernel threads. */
struct error *relatives_find(const struct process *target, enum process_group group,
                             struct relatives *out);
void relatives_deinit(struct relatives *relatives);

#endif
