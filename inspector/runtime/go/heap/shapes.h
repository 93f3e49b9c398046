/*
 * An object's size and its bits for pointers are its shape. The allocator has got both from one of
 * the program's descriptors. So if only one descriptor agrees with the object, that is its type.
 */
#ifndef INSPECTOR_RUNTIME_GO_HEAP_SHAPES_H
#define INSPECTOR_RUNTIME_GO_HEAP_SHAPES_H

#include "inspector/runtime/go/heap/heap.h"

static inline struct go_object go_object_read(struct go_state *go, const struct go_span *span,
                                              uint64_t start)
{
    struct go_object object = {start + span->header_bytes,
                               .pointers = go_pointers_begin(go, span, start)};
    if (object.pointers.address < object.pointers.end)
        object.first_bits = go_pointers_next(go, &object.pointers);
    return object;
}

/* It is false for a channel, and for a closure without a type. */
bool go_shape_fits(const struct go_view *view, const struct go_object *object);

/* Whether its pointers, too, lead to what the view's type declares. */
bool go_shape_confirms(struct go_heap *heap, struct go_view *view, const struct go_object *object);

/* The same for the buckets or groups of the map whose header is at ADDRESS. */
bool go_shape_confirms_map(struct go_heap *heap, const struct go_view *view, uint64_t address);

/* NULL unless one type agrees with the object better than all others. */
struct go_view *go_infer_view(struct go_heap *heap, const struct go_object *object);

void go_shapes_destroy(struct go_shapes *shapes);

#endif
