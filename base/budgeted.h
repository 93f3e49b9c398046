/*
 * Memory for arrays that may grow with the target. A small array comes from malloc. A large one
 * comes from the current memory budget, and goes to a file on disk once that is used up. Vectors
 * and maps get their memory here, so none of them can cause the OOM kill.
 */
#ifndef BASE_BUDGETED_H
#define BASE_BUDGETED_H

#include "base/common.h"

/* Where large arrays come from. Each function may be called from any thread. */
struct budgeted_source {
    void *(*allocate)(size_t size); /* zeroed; NULL if there is no room */
    bool (*release)(void *bytes);   /* returns false if the memory is not its own */
    uint64_t (*room)(void);         /* how much more it can give without the disk */
};

void budgeted_set_source(const struct budgeted_source *source);

/* These never fail. A caller passes the size that it asked for when it gives memory back. */
void *budgeted_allocate_zeroed(size_t size);
void *budgeted_resize(void *bytes, size_t old_size, size_t size);
void budgeted_free(void *bytes, size_t size);

/* For memory that whymem can do without. It is zeroed, or NULL if not even the disk has room. */
void *budgeted_try_allocate(size_t size);
uint64_t budgeted_room(void);

/* Like qsort, and stable. qsort itself would take a copy of the array from malloc. */
void budgeted_sort(void *items, size_t count, size_t size,
                   int (*compare)(const void *, const void *));

#endif
