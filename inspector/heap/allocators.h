/* The list of allocators: finds out which of them a process has, and walks those. */
#ifndef INSPECTOR_HEAP_ALLOCATORS_H
#define INSPECTOR_HEAP_ALLOCATORS_H

#include "inspector/heap/heap.h"

/* The last entry is NULL. */
const struct allocator *const *allocators_list(void);

/*
 * A static program's provider has no allocator yet, since only a walk can recognise glibc's. OTHERS
 * ends with NULL, and has the allocators of language runtimes.
 */
void allocators_find_provider(const struct snapshot *snapshot,
                              const struct allocator *const *others, struct malloc_provider *out);

/* Walks each allocator that can be walked. If none can, the heap's `failure` says why. */
struct error *allocators_walk(const struct snapshot *snapshot,
                              const struct malloc_provider *provider,
                              const struct heap_request *request, struct heap **out);

/* Whether the mapping has the shape of any allocator's heap. */
bool allocators_may_own(const struct mapping *mapping);

/* Appends the heaps that begin in the mapping, and that an allocator knows by their headers. */
void allocators_find_heaps(const struct memory *memory, const struct mapping *mapping,
                           range_list *out);

/* The provider in a program that has no malloc. Its heap is empty. */
extern const struct allocator allocator_none;

#endif
