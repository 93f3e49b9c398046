/* The references from a runtime's objects to native memory. They are gathered before the graph. */
#ifndef INSPECTOR_OWNERSHIP_MANAGED_REFERENCES_H
#define INSPECTOR_OWNERSHIP_MANAGED_REFERENCES_H

#include "inspector/ledger/regions.h"

struct references {
    const struct regions *regions;
    struct managed_heap *heap; /* NULL if the process has no runtime whose objects can be read */
    VECTOR(struct native_reference) list;
    bool has_scanned; /* marking could not be trusted, so some of them have no path */
};

/*
 * Marks the runtime's heap, and scans it if that is not enough. references_deinit always follows.
 */
struct error *references_gather(struct references *references, const struct regions *regions,
                                doubt_list *doubts);
void references_deinit(struct references *references);

static inline const struct managed_step *references_step(const struct references *references,
                                                         uint32_t number)
{
    return &references->heap->steps.items[number];
}

/* Appends the labels of the steps from a root down to STEP. */
void references_path(const struct references *references, uint32_t step, string_list *path);

#endif
