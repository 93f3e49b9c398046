/* What whymem knows of each type: its names, and which of its words are references. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_CLASSES_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_CLASSES_H

#include "inspector/runtime/cpython/heap/heap.h"

void classes_init(struct python_heap *heap);

const struct python_class *classes_find_slowly(struct python_heap *heap, uint64_t type);

/* NULL if TYPE is not the address of a type. */
static ALWAYS_INLINE const struct python_class *classes_find(struct python_heap *heap,
                                                             uint64_t type)
{
    const struct python_class *class = heap->recent_classes[type / 16 % RECENT_CLASSES];
    return class && class->layout.type == type ? class : classes_find_slowly(heap, type);
}

/* The hint for a label that leads to a dict or a tuple with this purpose. */
uint64_t classes_hint(struct python_heap *heap, enum purpose purpose, uint64_t subject);

/* The label from an instance to its dict. */
uint32_t classes_dict_label(struct python_heap *heap, const struct python_class *class);

/* The label of the attribute that KEY names. */
uint32_t classes_attribute_label(struct python_heap *heap, const struct python_class *class,
                                 uint64_t key);

#endif
