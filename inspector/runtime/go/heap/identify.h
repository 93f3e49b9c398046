/* Decides how an object is seen: by its header, by the pointer to it, or by its shape. */
#ifndef INSPECTOR_RUNTIME_GO_HEAP_IDENTIFY_H
#define INSPECTOR_RUNTIME_GO_HEAP_IDENTIFY_H

#include "inspector/runtime/go/heap/heap.h"

/* HINTED may be NULL. This never returns NULL. */
struct go_view *go_choose_view(struct go_heap *heap, const struct go_object *object,
                               struct go_view *hinted);

bool go_identify(struct tracing *tracing, uint64_t hint, struct traced_object *out);

#endif
