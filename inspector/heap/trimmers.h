/* Finds the functions with which a process's allocators give their free memory back. */
#ifndef INSPECTOR_HEAP_TRIMMERS_H
#define INSPECTOR_HEAP_TRIMMERS_H

#include "inspector/heap/allocators.h"

struct trimmer {
    const struct allocator *allocator;
    struct module *module;
    uint64_t function; /* 0 if the module has the allocator, but no symbol for the function */
    char prefix[32];   /* that this build has added to its names */
    bool is_linked_in; /* the module has other code too */
    bool is_static;    /* the program has no dynamic loader */
    bool may_be_unloaded;
};

typedef VECTOR(struct trimmer) trimmer_list;

static inline bool trimmer_is_usable(const struct trimmer *trimmer)
{
    return trimmer->function && !trimmer->may_be_unloaded;
}

/* Appends one for each copy of an allocator that has such a function, usable or not. */
void trimmers_find(const struct snapshot *snapshot, const struct malloc_provider *provider,
                   trimmer_list *out);

/* Whether `trim` would find this allocator's function in the process that the heap is from. */
bool trimmers_can_trim(const struct heap *heap, const struct allocator *allocator);

#endif
