/* The runtime's notes on single objects: finalizers, cleanups, weak pointers and samples. */
#ifndef INSPECTOR_RUNTIME_GO_ROOTS_SPECIALS_H
#define INSPECTOR_RUNTIME_GO_ROOTS_SPECIALS_H

#include "inspector/runtime/go/heap/heap.h"

enum go_special_kind { GO_FINALIZER, GO_CLEANUP, GO_WEAK_HANDLE, GO_SAMPLE };

struct go_special {
    enum go_special_kind kind;
    uint64_t object, data; /* the second is the address of the record's own fields */
};

typedef VECTOR(struct go_special) go_special_list;

void go_list_specials(struct go_heap *heap, go_special_list *out);

/* Searches from the functions of finalizers and cleanups. */
void go_mark_finalizers(struct go_heap *heap, const go_special_list *specials);
/* Searches from the garbage that waits for its finalizer. */
void go_mark_finalizable(struct go_heap *heap, const go_special_list *specials);

#endif
