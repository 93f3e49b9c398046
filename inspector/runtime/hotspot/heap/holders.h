/*
 * The Java objects that have native addresses in their long fields, and the way to each from a
 * root. Ways that are alike share their steps, so the steps form a small tree under each root.
 */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_HOLDERS_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_HOLDERS_H

#include "inspector/runtime/hotspot/heap/shapes.h"
#include "inspector/runtime/hotspot/threads.h"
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

struct holders *holders_create(const struct jvm *jvm, const thread_area_list *threads,
                               const runtime_area_list *areas, struct reference_sink sink);
void holders_destroy(struct holders *holders);

struct marking_counts {
    uint64_t objects;
    uint64_t broken; /* references that led to no object. A heap that stood still has none */
};

/* Shows the sink what the reachable objects hold. The collector's references must be plain. */
struct error *holders_mark(struct holders *holders, struct marking_counts *out);

/* Shows it each word of the heap that looks like a long field, in live and dead objects alike. */
struct error *holders_scan(struct holders *holders);

/* Whether the object has a number from LOW to HIGH, as it would have its block's size. */
bool holders_has_number(struct holders *holders, const struct native_reference *reference,
                        uint64_t low, uint64_t high);

/* Whether its flags, its cleaner or its scope say that the object has been closed. */
enum closing holders_closing(struct holders *holders, const struct native_reference *reference);

static inline bool holders_is_closed_scope(struct holders *holders, uint64_t object,
                                           const struct shape *shape)
{
    return shape->roles[FIELD_STATE] &&
           (int32_t)space_half(&holders->space, object + shape->roles[FIELD_STATE]) < 0;
}

/* Whether a cleaner has run. */
bool holders_is_spent(struct holders *holders, uint64_t cleaner, const struct shape *shape);

/* For marking and scanning: these give a step, which is added if it is new. This one takes NAME. */
uint32_t holders_root(struct holders *holders, enum managed_root kind, char *name);
uint32_t holders_step_to_cleaner(struct holders *holders, uint32_t parent, bool is_due);

/* Through a field of an object of shape FROM, to one of shape TO. With no FIELD, to its referent.
 */
uint32_t holders_step(struct holders *holders, uint32_t parent, const struct shape *from,
                      const struct shape_field *field, const struct shape *to);

struct holder_field {
    const struct shape *shape;
    const struct shape_field *field;
};

/* The last step, through a long field or array. OUTER, if it has a shape, has led to its object. */
uint32_t holders_last_step(struct holders *holders, uint32_t parent, struct holder_field outer,
                           struct holder_field inner);

/* Whether INNER is a mere part of OUTER, as the JDK keeps a zlib stream's address in a helper. */
bool holders_is_part(const struct shape *inner, const struct shape *outer);

/* "Class.field". The caller frees it. */
char *holders_field_name(const struct holders *holders, const char *class, uint64_t field);

#endif
