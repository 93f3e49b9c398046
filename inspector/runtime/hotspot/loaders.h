/* What fills the metaspace: classes, by the class of the loader that has defined them. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_LOADERS_H
#define INSPECTOR_RUNTIME_HOTSPOT_LOADERS_H

#include "base/names.h"
#include "inspector/runtime/hotspot/areas.h"

struct loader_group {
    const char *name;
    uint64_t loaders, classes;
    uint64_t
        bytes; /* of the classes' methods and constant pools, which is most of their metadata */
    bool is_builtin;
};

struct loader_groups {
    VECTOR(struct loader_group) groups; /* largest first */
    struct names names;
};

/* Counts the classes that are in the metaspace, which those of the archive are not. */
void loaders_count(const struct jvm *jvm, const class_list *classes, const runtime_area_list *areas,
                   struct loader_groups *out);
void loaders_deinit(struct loader_groups *census);

#endif
