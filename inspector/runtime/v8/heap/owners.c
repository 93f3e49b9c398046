#include "inspector/runtime/v8/heap/owners.h"

#include "base/units.h"
#include "inspector/runtime/v8/heap/advice.h"

/* Many workers count together. Each is small, so their sum would otherwise be no finding. */
static bool is_one_of_many(const struct js_heap *heap, const struct js_isolate *isolate)
{
    enum { FEW_WORKERS = 8 };
    return isolate->worker && heap->workers > FEW_WORKERS;
}

/* The caller frees it. */
static char *with_worker(const struct js_heap *heap, const struct js_isolate *isolate,
                         const char *name)
{
    return is_one_of_many(heap, isolate) ? concat(name, ", in workers", NULL)
           : isolate->worker ? format_text("%s, in worker %" PRIu32, name, isolate->worker)
                             : xstrdup(name);
}

struct managed_step *js_begin_root(struct js_heap *heap, enum managed_root kind,
                                   const struct js_isolate *isolate, char *name)
{
    AUTO_FREE char *full = with_worker(heap, isolate, name);
    free(name);
    return tracing_begin_root(&heap->tracing, kind, full);
}

void js_begin_own_root(struct js_heap *heap, const struct js_isolate *isolate, const char *part)
{
    struct tracing *tracing = &heap->tracing;
    if (is_one_of_many(heap, isolate)) {
        AUTO_FREE char *advice = format_text(
            "end each worker with `terminate` when its work is done, or reuse a pool of them. "
            "There are %s, and each has its own heap and its own copy of all code.",
            units_of(heap->workers, "worker").text);
        tracing_begin_root(tracing, MANAGED_HANDLE, "worker threads")->advice =
            js_keep(heap, advice);
        return;
    }
    tracing_begin_root(tracing, MANAGED_RUNTIME, heap->vm->base.runtime->own_owner);
    if (part)
        tracing_descend(tracing, js_label(heap, WAY_FIELD, part, NULL));
}

void js_begin_in_file(struct js_heap *heap, const struct js_isolate *isolate, const char *name,
                      const char *place, const char *file)
{
    bool is_nodes = starts_with(file, "node:");
    if (is_nodes && is_one_of_many(heap, isolate)) {
        js_begin_own_root(heap, isolate, NULL);
        return;
    }
    struct managed_step *root = js_begin_root(heap, is_nodes ? MANAGED_RUNTIME : MANAGED_STATIC,
                                              isolate, concat(name, " in ", place, NULL));
    /* The short name of a file changes when another of that name is loaded. */
    const char *line = strrchr(place, ':');
    AUTO_FREE char *lasting = concat(name, " in ", file, line ? line : "", NULL);
    AUTO_FREE char *identity = with_worker(heap, isolate, lasting);
    root->lasting_name = js_keep(heap, identity);
    if (is_nodes)
        root->advice = js_advice_on(root->label);
}
