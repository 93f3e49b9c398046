/*
 * The search of the Go heap. What it reaches rests only on the collector's own bits. Types only
 * name what it finds: an object has none, so each pointer brings the type that it is declared with.
 */
#ifndef INSPECTOR_RUNTIME_GO_HEAP_HEAP_H
#define INSPECTOR_RUNTIME_GO_HEAP_HEAP_H

#include "inspector/runtime/go/spans.h"
#include "inspector/runtime/tracing/tracing.h"

enum go_view_kind {
    VIEW_UNTYPED,
    VIEW_ONE,   /* a value of the type */
    VIEW_ARRAY, /* any number of them */
    VIEW_STRING,
    VIEW_MAP, /* the type of these three is that of the buckets or groups, if it is known */
    VIEW_DIRECTORY,
    VIEW_TABLE,
    VIEW_CHANNEL, /* the type is that of the values, once it has been read from the channel */
    VIEW_CLOSURE, /* the type is a struct of what it has captured, if it is known */
};

/* What one word of a type is. */
struct go_slot {
    enum go_kind kind; /* of the value that it belongs to */
    bool has_methods;
    struct go_view *target;     /* NULL if it is not declared */
    uint32_t label, bare_label; /* with the target as the hint, and without */
    uint32_t last_label;        /* with another hint */
    uint64_t last_hint;
    bool is_mapping_key; /* in Mmap's list, where the value points at the same mapping */
};

/* One way to see an object. Its number is the hint of a label. */
struct go_view {
    uint32_t number;
    enum go_view_kind kind;
    struct go_type *type;
    const char *noun;     /* for its elements, if they are the program's values */
    const char *function; /* of a closure */
    const struct traced_type *traced;
    uint64_t mask, slot_bytes;   /* see go_repeat_mask and go_slot_size */
    struct go_slot **near_slots; /* by word; each is made on first use */
    struct map far_slots;
    uint32_t found_label; /* from an untyped object to such a one; 0 until it is needed */
};

/* It is added to a hint: the slice or string is a small part of its array. */
#define HINT_IS_SMALL_PART (UINT64_C(1) << 32)

/* The object that has been identified last. */
struct go_object {
    uint64_t address;
    struct go_pointers pointers; /* after the first bits */
    uint64_t first_bits;
    bool is_small_part;
};

/* The largest container at a step, and what its slices keep. */
struct go_step_note {
    uint64_t entries, bytes, small_part_bytes;
    const char *advice;
};

struct go_heap;

/* Takes a pointer that leads out of the heap. Returns false if it may lead to native memory. */
typedef bool go_outside_function(void *context, struct go_slot *slot, uint64_t address,
                                 uint64_t value);

struct go_heap {
    struct tracing tracing;
    struct go_state *go;
    bool has_malloc;
    struct go_object current;

    VECTOR(struct go_view *) views; /* the first is NULL */
    VECTOR(struct go_slot *) slots;
    struct map view_numbers, closure_views, interface_views, labels;
    struct go_slot direct_slot; /* for a root's own word, of any type */
    uint32_t object_label;      /* from an untyped object to any other */
    struct go_shapes *shapes;
    struct go_uses *uses;

    /* While the roots are read. */
    go_outside_function *outside;
    void *outside_context;
    struct map held_back; /* objects that only one goroutine of a crowd points to */

    VECTOR(struct go_step_note) notes; /* by step */
    struct map sample_numbers;         /* by the object */
};

static inline uint64_t go_heap_word(struct go_heap *heap, uint64_t address)
{
    return go_word(&heap->go->program, address);
}

static inline uint32_t go_heap_label(struct go_heap *heap, enum tracing_way way, const char *text)
{
    return tracing_label(&heap->tracing, (struct tracing_label){way, .text = text});
}

#endif
