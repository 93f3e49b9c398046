/* A shape is the field layout of a class. It is computed when the first instance is found. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_SHAPES_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_SHAPES_H

#include "inspector/runtime/hotspot/heap/space.h"
#include "inspector/runtime/hotspot/loaders/loaders.h"

enum shape_kind {
    SHAPE_PLAIN,
    SHAPE_OBJECT_ARRAY,
    SHAPE_LONG_ARRAY,
    SHAPE_OTHER_ARRAY,
    SHAPE_SOFT_REFERENCE,
    SHAPE_WEAK_REFERENCE,
    SHAPE_CLEANER,     /* a phantom reference or a finalizer */
    SHAPE_STACK_CHUNK, /* the frames of a virtual thread */
    SHAPE_VIRTUAL_THREAD,
};

/* The meaning of a field, judged by its name. */
enum field_role {
    FIELD_REFERENT, /* three fields of Reference; only the second is in `references` */
    FIELD_NEXT_IN_QUEUE,
    FIELD_NEXT_PENDING,
    FIELD_CLOSED, /* these three are booleans or references */
    FIELD_OPEN,
    FIELD_RELEASED, /* perhaps only to a pool */
    FIELD_CLEANER,
    FIELD_SCOPE,
    FIELD_STATE,        /* an int in a memory segment's scope, or in a pooled view of a buffer */
    FIELD_THREAD_STATE, /* of a virtual thread */
    FIELD_ROLE_COUNT
};

struct shape_field {
    uint32_t offset; /* a multiple of the field's size */
    uint32_t number; /* among the fields of all shapes */
    uint64_t name;   /* a symbol */
    uint64_t declarer;
    bool is_internal, is_of_text; /* a collection or a string declares it; a string does */
    bool is_of_jvm;               /* it leads to addresses of the JVM's own memory */
};

typedef VECTOR(struct shape_field) shape_field_list;

struct shape {
    uint64_t class;
    enum shape_kind kind;
    uint32_t size; /* of an object, or of an array's header */
    shape_field_list references, longs, ints;
    uint32_t roles[FIELD_ROLE_COUNT]; /* offsets; 0 for none */
    uint32_t closed_bit;              /* of the int in the role FIELD_STATE */
    bool can_free; /* it has a flag, and it is Closeable or names a way to free something */
    const struct shape *super;
    char *name;                     /* as the JVM has it: "[B", "a.Outer$Inner" */
    char *source_name, *short_name; /* "byte[]", "a.Outer$Inner"; and "byte[]", "Inner" */
    uint32_t number;                /* among the shapes */
    uint8_t element_shift;          /* an array's elements have 2 to the power of this many bytes */
    bool is_collection;             /* one of the JDK's, or a part of one */
    bool is_text;                   /* its array is a part of it, as a String's is */
    bool is_loader, is_mirror;      /* it is a ClassLoader; it is a Class */
    bool leads_to_loader;           /* it is one of those, or its own loader is not builtin */
    uint32_t loader;                /* its number among the loaders */
};

struct shapes {
    const struct jvm *jvm;
    const runtime_area_list *areas;
    const struct loaders *loaders;
    VECTOR(struct shape *) list;
    struct map by_class;
    uint32_t field_count;
};

void shapes_deinit(struct shapes *shapes);

/* NULL unless there is a class at that address. */
const struct shape *shapes_add(struct shapes *shapes, uint64_t class);

/* The shape of OBJECT, or NULL if it has no valid header. */
static inline const struct shape *shapes_of(struct shapes *shapes, struct space *space,
                                            uint64_t object)
{
    uint64_t class =
        jvm_class_of_header(shapes->jvm, space_word(space, object), space_word(space, object + 8));
    uint32_t index = map_get(&shapes->by_class, class);
    return index != MAP_ABSENT ? shapes->list.items[index] : shapes_add(shapes, class);
}

static inline bool shape_is_array(const struct shape *shape)
{
    return shape->kind >= SHAPE_OBJECT_ARRAY && shape->kind <= SHAPE_OTHER_ARRAY;
}

/* Whether the shape's class is CLASS or a subclass of it. */
bool shape_is_a(const struct shape *shape, uint64_t class);

#endif
