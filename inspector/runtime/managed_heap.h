/*
 * How a runtime reports its objects, and their references to native memory, each with its path from
 * a root. Paths that are alike share their steps, so the steps form a small tree under each root.
 */
#ifndef INSPECTOR_RUNTIME_MANAGED_HEAP_H
#define INSPECTOR_RUNTIME_MANAGED_HEAP_H

#include "base/error.h"
#include "base/names.h"
#include "inspector/heap/heap.h"
#include "inspector/runtime/managed_pools.h"
#include "inspector/runtime/memory_kind.h"
#include "inspector/target/doubts.h"
#include "unwind/stack.h"

/* In the order in which they mark objects. */
enum managed_root {
    MANAGED_STATIC,
    MANAGED_THREAD_LOCAL,
    MANAGED_HANDLE, /* that native code has made */
    MANAGED_THREAD,
    MANAGED_RUNTIME, /* the runtime's own objects */
    MANAGED_LOST,    /* nothing leads to it, but its reference count keeps it */
    MANAGED_GARBAGE, /* only a cleaner, a finalizer or other garbage leads to it */
    MANAGED_UNKNOWN, /* a scan has found it, and it may be garbage */
};

struct managed_step {
    const char *label;
    const char *type;   /* of the object with the reference, on a path's last step; else NULL */
    const char *holder; /* the full name of the class that has this field, or NULL */
    const char *lasting_name; /* of a root whose label changes between snapshots; else NULL */
    const char *module;       /* of a root that is a native global; that name is its symbol */
    const char *advice;       /* what to do if it grows, as a command to the reader; or NULL */
    uint64_t example;         /* the address of an object, on a root of lost ones */
    uint32_t parent, root;    /* steps; the parent of a root is 0 */
    enum managed_root kind;
    uint16_t depth;
    uint64_t objects, bytes, resident_bytes; /* that are first reached at this step */
    bool is_of_elements;  /* of a collection, whose own parts count for the step above */
    bool is_cleaner;      /* on or below the step from an object to its cleaner */
    bool is_runtimes_own; /* any native address at or below it is of the runtime's own memory */
    bool is_boxed;        /* the object is only a number, so it is most likely a key and no owner */
    bool is_of_pool;      /* its root is a pool; see managed_pools.h */
};

/* The objects of one type at one step. */
struct managed_group {
    uint32_t step;
    const char *type;
    uint64_t objects, bytes, resident_bytes;
};

/* Resident bytes, by the strongest kind of reference that leads to them. */
struct managed_usage {
    uint64_t live_bytes, soft_bytes, finalizable_bytes, weak_bytes;
    uint64_t garbage_bytes, lost_bytes; /* under roots of these kinds, unless it is finalizable */
    uint64_t young_bytes; /* all of a space for new objects, whose size has a fixed limit */
    uint64_t block_bytes; /* the part of all of these that is in malloc's blocks */
};

/* A block of malloc's that is an object, or a part of one. Its step has counted its bytes. */
struct managed_block {
    uint32_t number, step;
};

/* Another root also reaches about this much of what a root has got. Both are steps. */
struct managed_second_root {
    uint32_t root, second;
    uint64_t bytes;
};

/* A task is a thread that the runtime schedules itself. These wait with one and the same stack. */
struct managed_tasks {
    uint32_t root; /* the step that has them and what they hold */
    uint64_t count, stack_bytes;
    struct stack stack; /* it has no frames if they have not run yet */
    /* What they wait for, in which function, and which one has started them. Each may be NULL. */
    const char *wait, *place, *creator;
    uint64_t longest_wait; /* in nanoseconds, and a lower bound; 0 if unknown */
};

/* An object whose allocation the runtime has noted. */
struct managed_sample {
    struct range range;
    uint32_t stack, step; /* the step is 0 if it is garbage */
};

/* A runtime may sample its allocations by itself. */
struct managed_profile {
    uint64_t sample_bytes; /* the mean distance of the samples; 0 if there is no profile */
    stack_list stacks;
    VECTOR(struct managed_sample) samples;
};

struct managed_share {
    enum memory_kind kind;
    uint64_t bytes; /* resident */
};

/* Loaders of code that the program is done with, and that only the path to STEP keeps. What their
 * variables hold is below that step. Under a root of garbage, nothing keeps them. */
struct managed_pin {
    uint32_t step, second_root; /* another root that keeps some of them, or 0 */
    uint64_t loaders, classes;
    struct managed_share metadata, code;
    const char *loader_type;   /* may be NULL */
    const char *reason, *cure; /* sentences; there is a reason only if they are a leak */
    bool is_soft;              /* the runtime frees them when memory is short */
};

struct managed_object {
    struct range range;
    const char *type;
    uint32_t step; /* 0 if no root leads to it */
};

/* The caller frees the texts. */
struct managed_field {
    uint64_t address;
    char *name, *value;
};

typedef VECTOR(struct managed_field) managed_field_list;

/* ADDRESS is that of a reference, or 0 for a root. STEP is that of the object which has it. */
typedef void managed_referrer_function(void *context, uint64_t address, uint32_t step,
                                       const char *where);

/* RANGE is an object, or else a part of one, that STEP has counted. */
typedef void managed_range_function(void *context, uint32_t step, struct range range,
                                    bool is_object);

/* What a runtime knows about an object's native memory. */
enum native_use {
    NATIVE_UNKNOWN, /* the address may be stale, or a mere number */
    NATIVE_OWNED,
    NATIVE_DATA, /* it is owned too, and any pointer in it is most likely stale */
};

/* A field of a managed object that has a native address. */
struct native_reference {
    uint64_t address, value; /* of the field */
    uint32_t step;
    enum native_use use;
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
    VECTOR(struct managed_step) steps; /* the first is unused. A parent comes before its children */
    const struct snapshot *residency;  /* says which pages count as resident */
    const struct heap *native;
    struct names labels;
    struct map children; /* from a step and a label to a step */

    /* `mark` fills these in. There are no groups if it could not follow the objects. */
    VECTOR(struct managed_group) groups;
    struct managed_usage usage;
    VECTOR(struct managed_second_root) second_roots;
    struct managed_pools pools;
    VECTOR(struct managed_tasks) tasks;
    VECTOR(struct managed_pin) pins;
    VECTOR(struct managed_block) blocks;
    struct managed_profile profile;
};

struct managed_heap_functions {
    /* Gives the sink the references of the objects that roots lead to. */
    struct error *(*mark)(struct managed_heap *heap, doubt_list *doubts,
                          struct marking_outcome *out);
    /* These three may be NULL. The first gives it the references of live and dead objects alike,
     * without paths. */
    struct error *(*scan)(struct managed_heap *heap);
    enum closing (*closing)(struct managed_heap *heap, const struct native_reference *reference);
    /* Whether the object has a number from LOW to HIGH, as it would have its block's size. */
    bool (*has_number)(struct managed_heap *heap, const struct native_reference *reference,
                       uint64_t low, uint64_t high);
    /* The object that holds ADDRESS. */
    bool (*find_object)(struct managed_heap *heap, uint64_t address, struct managed_object *out);
    void (*list_fields)(struct managed_heap *heap, uint64_t object, managed_field_list *out);
    struct error *(*find_referrers)(struct managed_heap *heap, uint64_t object,
                                    managed_referrer_function *take, void *context);
    void (*destroy)(struct managed_heap *heap);
    /* For a runtime whose programs fork; else NULL. It leaves out what is in malloc's blocks. */
    void (*list_ranges)(struct managed_heap *heap, managed_range_function *take, void *context);
};

static inline enum closing managed_closing(struct managed_heap *heap,
                                           const struct native_reference *reference)
{
    return heap->functions->closing ? heap->functions->closing(heap, reference) : CLOSING_NONE;
}

#endif
