/*
 * How a runtime reports the references from its objects to native memory, each with its path from a
 * root. Paths that are alike share their steps, so the steps form a small tree under each root.
 */
#ifndef INSPECTOR_RUNTIME_MANAGED_HEAP_H
#define INSPECTOR_RUNTIME_MANAGED_HEAP_H

#include "base/error.h"
#include "base/range.h"
#include "inspector/target/doubts.h"

/* In the order in which they mark objects. */
enum managed_root {
    MANAGED_STATIC,
    MANAGED_THREAD_LOCAL,
    MANAGED_HANDLE, /* that native code has made */
    MANAGED_THREAD,
    MANAGED_RUNTIME, /* the runtime's own objects */
    MANAGED_GARBAGE, /* only a cleaner or a finalizer leads to it */
    MANAGED_UNKNOWN, /* a scan has found it, and it may be garbage */
};

struct managed_step {
    const char *label;
    const char *type;      /* of the object with the reference, on a path's last step; else NULL */
    const char *holder;    /* the full name of the class that has this field, or NULL */
    uint32_t parent, root; /* steps; the parent of a root is 0 */
    enum managed_root kind;
    uint16_t depth;
    bool is_cleaner; /* on or below the step from an object to its cleaner */
    bool is_boxed;   /* the object is only a number, so it is most likely a key and no owner */
};

/* A field of a managed object that has a native address. */
struct native_reference {
    uint64_t address, value; /* of the field */
    uint32_t step;
    uint64_t object;
    const struct shape *shape; /* the runtime's own record of its class; NULL for a static field */
};

struct reference_sink {
    struct range bounds; /* of all addresses that it wants */
    bool (*wants)(void *context, uint64_t value);
    void (*take)(void *context, const struct native_reference *reference);
    void *context;
};

/* Many objects keep their address after they have been closed. */
enum closing {
    CLOSING_NONE,
    CLOSING_FLAGGED, /* it has a flag such as `closed`, which may be about something else */
    CLOSING_SURE,
};

struct marking_outcome {
    char *obstacle;  /* why marking cannot be trusted alone, or NULL. The caller frees it */
    bool is_useless; /* what the sink has got must be dropped */
};

/* A runtime's own structure begins with this. */
struct managed_heap {
    const struct managed_heap_functions *functions;
    struct reference_sink sink;
    VECTOR(struct managed_step) steps; /* the first is unused */
};

struct managed_heap_functions {
    /* Gives the sink the references of the objects that roots lead to. */
    struct error *(*mark)(struct managed_heap *heap, doubt_list *doubts,
                          struct marking_outcome *out);
    /* Gives it the references of live and dead objects alike, without paths. */
    struct error *(*scan)(struct managed_heap *heap);
    enum closing (*closing)(struct managed_heap *heap, const struct native_reference *reference);
    /* Whether the object has a number from LOW to HIGH, as it would have its block's size. */
    bool (*has_number)(struct managed_heap *heap, const struct native_reference *reference,
                       uint64_t low, uint64_t high);
    void (*destroy)(struct managed_heap *heap);
};

#endif
