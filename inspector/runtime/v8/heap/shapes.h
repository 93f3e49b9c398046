/* The type of each object, and the labels of its fields. Both are found once for a hidden class. */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_SHAPES_H
#define INSPECTOR_RUNTIME_V8_HEAP_SHAPES_H

#include "inspector/runtime/v8/heap/heap.h"

/* Makes the labels and types that do not depend on the program. */
void js_shapes_init(struct js_heap *heap);

/* The type of a part has its hint as its layout. */
static inline uint64_t js_hint_of(const struct traced_type *type)
{
    return type->layout ? *(const uint64_t *)type->layout : HINT_NONE;
}

uint32_t js_shape_slowly(struct js_heap *heap, uint64_t map_word, bool is_of_listeners);

/* The shape's form is FORM_NONE if there is no object. It is valid until the next call. */
static ALWAYS_INLINE struct js_shape *js_shape_of(struct js_heap *heap, uint64_t object,
                                                  bool is_of_listeners)
{
    uint64_t word = v8_word(heap->vm, object);
    uint32_t *recent = &heap->recent_shapes[word / 8 % JS_RECENT_SHAPES];
    const struct js_shape *shape = &heap->shapes.items[*recent];
    if (shape->map + 1 != word || shape->is_of_listeners != is_of_listeners)
        *recent = js_shape_slowly(heap, word, is_of_listeners);
    return &heap->shapes.items[*recent];
}

/* The rule of the same name for the search. */
bool js_identify(struct tracing *tracing, uint64_t hint, struct traced_object *out);

/* Call this after the survey. */
void js_shape_make_labels(struct js_heap *heap, struct js_shape *shape);

/* Counts the keys of one object, to tell whether it is used as a map. */
struct key_census {
    uint32_t keys, names, programs_names;
};

void js_census_add(struct js_heap *heap, const struct js_shape *shape, uint64_t key,
                   struct key_census *census);

/* The label for the value under KEY, in an object of this shape whose keys were counted. */
uint32_t js_key_label(struct js_heap *heap, const struct js_shape *shape, struct key_census census,
                      uint64_t key);

#endif
