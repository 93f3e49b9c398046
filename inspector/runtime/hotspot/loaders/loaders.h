/* The JVM's classes, divided into the sets that it unloads together. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_LOADERS_LOADERS_H
#define INSPECTOR_RUNTIME_HOTSPOT_LOADERS_LOADERS_H

#include "base/names.h"
#include "inspector/runtime/hotspot/areas.h"

/* The number of the one entry for all loaders that the JVM never unloads. */
enum { LOADERS_BUILTIN = 0 };

/* The classes of one loader, or one hidden class that can be unloaded without its loader. */
struct loader {
    uint64_t object, record; /* the record is HotSpot's ClassLoaderData */
    uint32_t type;           /* the class of the object, among `types` */
    bool is_for_one_class;
    class_list classes;
    uint64_t metaspace_bytes, code_bytes; /* resident; loaders_measure estimates them */
};

struct loaders {
    const struct jvm *jvm;
    VECTOR(struct loader) list; /* the builtin entry, and then the newest first */
    struct names types;
    struct map by_record; /* from HotSpot's ClassLoaderData to a number in the list */
};

void loaders_init(struct loaders *loaders, const struct jvm *jvm);
void loaders_deinit(struct loaders *loaders);

/* The number of the loader of CLASS, which may be an array class. */
uint32_t loaders_find(const struct loaders *loaders, uint64_t class);

static inline const char *loaders_type(const struct loaders *loaders, const struct loader *loader)
{
    return loaders->types.list.items[loader->type];
}

/* Appends the objects that the JVM keeps for it, such as the other loaders whose classes it uses.
 */
void loaders_list_handles(const struct loaders *loaders, const struct loader *loader,
                          number_list *out);

/* Whether the JDK has made it for its own generated code. */
bool loaders_is_internal(const struct loaders *loaders, const struct loader *loader);

/* The classes of the CDS archive are not. */
bool loaders_is_in_metaspace(const runtime_area_list *areas, uint64_t class);

/* Divides the RESIDENT bytes of the metaspace among the loaders. */
void loaders_measure_metaspace(struct loaders *loaders, const runtime_area_list *areas,
                               uint64_t resident);

/* Does that, and finds the size of each loader's compiled methods. */
void loaders_measure(struct loaders *loaders, const runtime_area_list *areas,
                     const struct snapshot *residency);

#endif
