/* Finds the live objects and the path to each from a root. Similar paths share steps, which form a
 * small tree under each root. A holder is an object with a native address in a long field. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_HOLDERS_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_HOLDERS_H

#include "inspector/runtime/hotspot/heap/shapes.h"
#include "inspector/runtime/managed_steps.h"
#include "inspector/target/stacks.h"

struct holders {
    struct managed_heap base;
    const struct jvm *jvm;
    const thread_area_list *threads;
    struct space space;
    struct shapes shapes;
    struct loaders loaders;
    struct map edges;
    uint64_t alignment;      /* of objects */
    struct marking *marking; /* NULL unless the heap has been marked */
};

struct marking_counts {
    uint64_t objects;
    uint64_t broken; /* references that led to no object; 0 in a consistent heap */
};

/* Reports the native references of reachable objects to the sink. */
struct error *holders_mark(struct holders *holders, struct marking_counts *out);

/* Forgets the marking and what it has counted. */
void holders_unmark(struct holders *holders);

/* Whether one of the managed heap's pins has this loader's metaspace. */
bool holders_has_charged(const struct holders *holders, uint32_t loader);

/* These are the managed heap's functions of the same names. */
bool holders_find_object(struct holders *holders, uint64_t address, struct managed_object *out);
void holders_list_fields(struct holders *holders, uint64_t object, managed_field_list *out);
struct error *holders_find_referrers(struct holders *holders, uint64_t object,
                                     managed_referrer_function *take, void *context);

/* How many elements an array has, or how many words the frames in a stack chunk have. */
static inline uint64_t holders_length(struct holders *holders, uint64_t object,
                                      const struct shape *shape)
{
    if (shape_is_array(shape))
        return space_half(&holders->space, object + jvm_length_offset(holders->jvm));
    /* That is a stack chunk's first int field. */
    return shape->kind == SHAPE_STACK_CHUNK && shape->ints.count
               ? space_half(&holders->space, object + shape->ints.items[0].offset)
               : 0;
}

static inline uint64_t holders_object_bytes(struct holders *holders, uint64_t object,
                                            const struct shape *shape)
{
    uint64_t length = holders_length(holders, object, shape);
    /* A stack chunk ends with a bit for each place in its frames that can hold a reference. */
    uint64_t rest =
        shape_is_array(shape)
            ? length << shape->element_shift
            : 8 * length +
                  (length ? 8 * bitmap_words(8 * length / jvm_reference_size(holders->jvm)) : 0);
    return align_up(shape->size + rest, holders->alignment);
}

/* Reports every word of the heap that looks like a long field, in both live and dead objects. */
struct error *holders_scan(struct holders *holders);

/* Whether its flags, its cleaner or its scope say that the object has been closed. */
enum closing holders_closing(struct holders *holders, const struct native_reference *reference);

static inline bool holders_is_closed_scope(struct holders *holders, uint64_t object,
                                           const struct shape *shape)
{
    return shape->roles[FIELD_STATE] &&
           space_half(&holders->space, object + shape->roles[FIELD_STATE]) & shape->closed_bit;
}

bool holders_cleaner_has_run(struct holders *holders, uint64_t cleaner, const struct shape *shape);

/* These functions return a step, and add it if it is new. holders_root takes ownership of NAME. */
uint32_t holders_root(struct holders *holders, enum managed_root kind, char *name);
uint32_t holders_step_below(struct holders *holders, uint32_t parent, char *label); /* takes it */
uint32_t holders_step_to_cleaner(struct holders *holders, uint32_t parent, bool is_due);

/* A step that is not through a field of an object. It takes ownership of LABEL. */
uint32_t holders_named_step(struct holders *holders, uint32_t parent, char *label);

struct holder_field {
    const struct shape *shape;
    const struct shape_field *field;
};

/* The step through a field to an object of shape TO. Without a field, to an element or a referent.
 */
uint32_t holders_step(struct holders *holders, uint32_t parent, struct holder_field from,
                      const struct shape *to);

/* The last step, through a long field or array. If OUTER has a shape, it leads to INNER's
 * object. */
uint32_t holders_last_step(struct holders *holders, uint32_t parent, struct holder_field outer,
                           struct holder_field inner);

/* Whether INNER is only a helper of OUTER, like the JDK's holder of a zlib stream's address. */
bool holders_is_part(const struct shape *inner, const struct shape *outer);

/* "Class.field". The caller frees it. */
char *holders_field_name(const struct holders *holders, const char *class, uint64_t field);

#endif
