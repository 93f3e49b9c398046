/* What fills the metaspace: classes, grouped by the class of their loader. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_LOADERS_H
#define INSPECTOR_RUNTIME_HOTSPOT_LOADERS_H

#include "base/names.h"
#include "inspector/runtime/hotspot/areas.h"

struct loader_group {
    const char *name;
    uint64_t loaders, classes;
    uint64_t bytes; /* of methods and constant pools, which are most of the metadata */
    bool is_builtin;
};

struct loader_groups {
    VECTOR(struct loader_group) groups; /* largest first */
    struct names names;
};

/* Counts the classes in the metaspace. Classes from the CDS archive are not in it. */
void loaders_count(const struct jvm *jvm, const class_list *classes, const runtime_area_list *areas,
                   struct loader_groups *out);
void loaders_deinit(struct loader_groups *all);

#endif
