/* A holder is a Java object with a native address in a long field. This finds the holders and the
 * path to each from a root. Similar paths share steps, which form a small tree under each root. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_HOLDERS_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_HOLDERS_H

#include "inspector/runtime/hotspot/heap/shapes.h"
#include "inspector/target/stacks.h"

enum { HOLDERS_STEP_BITS = 20 };

struct holders {
    struct managed_heap base;
    const struct jvm *jvm;
    const thread_area_list *threads;
    struct space space;
    struct shapes shapes;
    struct names labels;
    struct map children, edges;
};

struct marking_counts {
    uint64_t objects;
    uint64_t broken; /* references that led to no object; 0 in a consistent heap */
};

/* Reports the native references of reachable objects to the sink. It does not support ZGC. */
struct error *holders_mark(struct holders *holders, struct marking_counts *out);

/* Reports every word of the heap that looks like a long field, in both live and dead objects. */
struct error *holders_scan(struct holders *holders);

/* Whether its flags, its cleaner or its scope say that the object has been closed. */
enum closing holders_closing(struct holders *holders, const struct native_reference *reference);

static inline bool holders_is_closed_scope(struct holders *holders, uint64_t object,
                                           const struct shape *shape)
{
    return shape->roles[FIELD_STATE] &&
           (int32_t)space_half(&holders->space, object + shape->roles[FIELD_STATE]) < 0;
}

bool holders_cleaner_has_run(struct holders *holders, uint64_t cleaner, const struct shape *shape);

/* These functions return a step, and add it if it is new. holders_root takes ownership of NAME. */
uint32_t holders_root(struct holders *holders, enum managed_root kind, char *name);
uint32_t holders_step_to_cleaner(struct holders *holders, uint32_t parent, bool is_due);

/* The step through FIELD from shape FROM to shape TO. Without FIELD, the step to FROM's
 * referent. */
uint32_t holders_step(struct holders *holders, uint32_t parent, const struct shape *from,
                      const struct shape_field *field, const struct shape *to);

struct holder_field {
    const struct shape *shape;
    const struct shape_field *field;
};

/* The last step, through a long field or array. If OUTER has a shape, it leads to INNER's
 * object. */
uint32_t holders_last_step(struct holders *holders, uint32_t parent, struct holder_field outer,
                           struct holder_field inner);

/* Whether INNER is only a helper of OUTER, like the JDK's holder of a zlib stream's address. */
bool holders_is_part(const struct shape *inner, const struct shape *outer);

/* "Class.field". The caller frees it. */
char *holders_field_name(const struct holders *holders, const char *class, uint64_t field);

#endif
