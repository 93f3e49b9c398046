/*
 * What the files of this folder share: the search through CPython's objects.
 *
 * It has three stages. First it follows the exact references from the program's variables. Then it
 * lists the objects that are left, and subtracts from each one's reference count the references
 * from the others. Only an object with a count to spare can be held by native code, so the third
 * stage can search native memory without being misled by stale pointers.
 */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_HEAP_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_HEAP_H

#include "inspector/runtime/cpython/values.h"
#include "inspector/runtime/tracing/tracing.h"

/* The built-in type whose layout a class extends, if that needs code of its own. */
enum form {
    FORM_FIELDS,
    FORM_LEAF, /* numbers and bytes */
    FORM_STRING,
    FORM_LIST,
    FORM_TUPLE,
    FORM_DICT,
    FORM_ORDERED_DICT,
    FORM_SET,
    FORM_DEQUE,
    FORM_CONTEXT_NODE,
    FORM_NUMPY_ARRAY,
    FORM_MODULE,
    FORM_TYPE,
    FORM_DESCRIPTOR,
    FORM_BUILTIN_FUNCTION,
    FORM_FUNCTION,
    FORM_CODE,
    FORM_FRAME,
    FORM_GENERATOR,
    FORM_COROUTINE,
    FORM_RAW, /* one of pymalloc's blocks that is no object */
};

/* What a dict or a tuple is for. That decides how its references are named. */
enum purpose {
    PURPOSE_DATA,
    PURPOSE_INTERNAL,      /* its items are parts of its holder */
    PURPOSE_ATTRIBUTES,    /* the subject is a type */
    PURPOSE_THREAD_LOCALS, /* it has the attributes for each thread; the subject is a type */
    PURPOSE_CLOSURE,       /* the subject is a code object */
    PURPOSE_DEFAULTS,      /* likewise */
};

enum field_use {
    USE_NONE,
    USE_GUESSED,
    USE_REFERENCE,
    USE_BUFFER,  /* a block of plain data */
    USE_COUNTED, /* a reference that counts, but that would make a misleading path */
};

struct class_field {
    uint32_t offset, label;
    enum field_use use;
};

/* A type, or a dict or tuple with a purpose. It is the layout of its traced type. */
struct python_class {
    struct attribute_layout layout;
    const struct traced_type *traced;
    const char *short_name;
    enum form form;
    enum code_origin origin;
    enum purpose purpose;
    uint64_t subject;
    uint32_t header_bytes; /* before each object */
    uint32_t guessed_from; /* the words from this offset on have no entry among the fields */
    uint32_t dict_label;   /* 0 until it is needed */
    bool has_attributes, has_guessed_items, is_event_loop;
    uint32_t field_count;
    const struct class_field *fields; /* in the same allocation */
};

/* An object that the first stage has not reached. */
struct unreached {
    uint64_t address;
    int32_t spare; /* its reference count, less the exact references from the others */
    uint32_t guessed_references : 31;
    uint32_t is_seen : 1; /* by the search for cycles */
};

/* A block that is searched only in the third stage. */
struct postponed {
    uint64_t address;
    uint32_t position, label;
};

enum { RECENT_CLASSES = 1024, COUNT_IMMORTAL = INT32_MAX };

struct python_heap {
    struct tracing tracing;
    const struct python *python;
    const struct pymalloc *pymalloc;
    const thread_area_list *threads;
    struct cursor block_cursor;
    uint64_t dict_type, tuple_type, module_type;
    uint32_t pool_padding, malloc_padding; /* what Python's debug hooks put before each block */

    VECTOR(struct python_class *) classes;
    struct map class_numbers, purposes;
    const struct python_class *recent_classes[RECENT_CLASSES], *raw_class;
    struct names module_names;
    number_list module_origins; /* by the number of the name */
    struct map source_names;    /* the strings that some code object has as a name */
    struct map attribute_labels, variable_labels, code_origins;
    struct {
        uint32_t part, internal, class, object, item, key, value, attribute, array_data,
            keyword_defaults;
    } labels;

    struct map running_frames;
    bool roots_waiting; /* the locals of the program's waiting coroutines and greenlets are roots */
    uint64_t counted_bytes; /* so far, with the blocks of native memory that objects point to */

    VECTOR(struct postponed) postponed;
    VECTOR(struct postponed) addresses; /* the values of ints at which malloc has a block */
    struct map missed_addresses; /* by position: how many ints lead elsewhere in malloc's heap */
    VECTOR(struct unreached) unreached; /* in address order */
    number_list raw_blocks;             /* the unreached blocks in pools that are no objects */
    bool has_counts;                    /* the third stage has begun */
    bool is_counting, is_guessing;      /* the second stage, and a reference that is a guess */
    /* The slots of pools that the first stage has counted, or the second has found to be parts of
     * unreached objects; and malloc's blocks that the second has searched as such parts. */
    uint64_t *settled_slots, *attached_blocks;
};

static inline struct python_heap *heap_of(struct tracing *tracing)
{
    return (struct python_heap *)tracing;
}

static inline const struct python_class *class_of(const struct traced_object *object)
{
    return object->type->layout;
}

/* Follows the reference at ADDRESS. */
static ALWAYS_INLINE void follow_at(struct python_heap *heap, uint32_t label, uint64_t address)
{
    uint64_t object = python_word(heap->python, address);
    if (object)
        tracing_follow(&heap->tracing, label, address, object);
}

static inline void follow_field(struct python_heap *heap, uint32_t label, uint64_t object,
                                uint64_t offset)
{
    follow_at(heap, label, cpython_field(&heap->python->vm, object, offset));
}

#endif
