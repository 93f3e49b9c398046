/* Answers questions about single objects, once the heap has been marked. */
#ifndef INSPECTOR_RUNTIME_TRACING_LOOKUP_H
#define INSPECTOR_RUNTIME_TRACING_LOOKUP_H

#include "inspector/runtime/tracing/tracing.h"

/* These are the managed heap's functions of the same names. */
bool tracing_find_object(struct managed_heap *heap, uint64_t address, struct managed_object *out);
void tracing_list_fields(struct managed_heap *heap, uint64_t start, managed_field_list *out);
struct error *tracing_find_referrers(struct managed_heap *heap, uint64_t start,
                                     managed_referrer_function *take, void *context);
void tracing_list_ranges(struct managed_heap *heap, managed_range_function *take, void *context);

#endif
