/* Follows the items of Python's containers. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_HEAP_CONTAINERS_H
#define INSPECTOR_RUNTIME_CPYTHON_HEAP_CONTAINERS_H

#include "inspector/runtime/cpython/heap/heap.h"

void containers_visit_list(struct python_heap *heap, uint64_t list);
void containers_visit_tuple(struct python_heap *heap, const struct traced_object *tuple);
void containers_visit_dict(struct python_heap *heap, const struct traced_object *dict);
void containers_visit_ordered_dict(struct python_heap *heap, const struct traced_object *dict);
void containers_visit_set(struct python_heap *heap, uint64_t set);
void containers_visit_deque(struct python_heap *heap, uint64_t deque);
void containers_visit_context_node(struct python_heap *heap, const struct traced_object *node);
void containers_visit_numpy_array(struct python_heap *heap, uint64_t array);
void containers_visit_attributes(struct python_heap *heap, const struct traced_object *object);

/* The keys that the instances of a class share. */
void containers_visit_shared_keys(struct python_heap *heap, uint64_t keys);

#endif
