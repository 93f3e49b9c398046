/*
 * The state of a search through all JavaScript heaps of a process. The search runs twice. The
 * survey learns which scripts, scopes, timers and modules are live. The second search makes roots
 * of those, so that each path begins with a name from the program's source.
 */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_HEAP_H
#define INSPECTOR_RUNTIME_V8_HEAP_HEAP_H

#include "inspector/runtime/tracing/tracing.h"
#include "inspector/runtime/v8/source.h"

/* Roots rank in this order. */
enum origin {
    ORIGIN_PROGRAM,
    ORIGIN_LIBRARY,
    ORIGIN_NODE,
    ORIGIN_PASSING, /* evaluated code, or a file that has been loaded more than once */
};

struct js_script {
    uint64_t address;
    const char *file, *short_name; /* NULL for evaluated code */
    enum origin origin;
};

/* The first script stands for an unknown one. */
enum { NO_SCRIPT };

struct js_function {
    uint64_t shared;
    uint32_t script, closures;
    uint32_t calls;                 /* that are suspended */
    const char *description;        /* NULL until it is needed, like the next two */
    const struct traced_type *type; /* of its closures */
    uint32_t locals_label;
};

struct js_scope {
    uint64_t info, context; /* the last one that the survey has seen */
    uint32_t script, contexts;
    uint32_t first_slot, first_label, label_count; /* the labels are made on first use */
    bool has_labels, is_root;
};

/* Objects that may get roots. A call is a suspended one. */
enum role { ROLE_NONE, ROLE_TIMER, ROLE_MODULE, ROLE_PROCESS, ROLE_CALL, ROLE_COUNT };

/* One hidden class. */
struct js_shape {
    uint64_t map;
    struct v8_kind kind;
    const struct traced_type *type;
    const struct traced_type *properties_type; /* of the array or dictionary with the rest */
    uint32_t first_label, label_count, properties_label;
    uint16_t first_field; /* its offset */
    enum role role;
    bool has_labels, has_followed_map, is_dictionary, is_of_listeners, is_port;
};

/* How a label's hint says to read an object. The number of the holder's shape may follow. */
enum hint {
    HINT_NONE,
    HINT_LISTENERS,
    HINT_LISTENER_LIST,
    HINT_ELEMENTS,
    HINT_MAP_TABLE,
    HINT_SET_TABLE,
    HINT_WEAK_TABLE,
    HINT_LOCALS,
    HINT_PROPERTIES,
    HINT_COUNT,
};

enum { HINT_BITS = 4 };

/* The labels that are the same for all objects. */
struct js_labels {
    uint32_t parts[HINT_COUNT];
    uint32_t element, key, value, local, map, code, context, prototype, weak_value, vm_context;
    uint32_t whole_string, buffer, shared_buffer, reactions, result, bound, microtasks, native;
    uint32_t messages;
};

struct js_isolate {
    struct range memory, roots;
    range_list handle_blocks;
    uint64_t main_context;                /* the native context that is no vm context */
    uint32_t worker;                      /* its threadId, or 0 */
    uint32_t own_position, code_position; /* of the search, for what Node.js needs in it */
};

/* A value in a WeakMap. */
struct js_ephemeron {
    uint64_t slot;
    uint32_t earlier; /* with the same key, or MAP_ABSENT */
};

/* A reference to code or to a hidden class. Its position is 0 if it is the program's code. */
struct js_postponed {
    uint64_t object;
    uint32_t position;
} __attribute__((packed));

enum { JS_RECENT_SHAPES = 1 << 10 };

struct js_heap {
    struct tracing tracing;
    struct v8 *vm;
    const thread_area_list *threads;
    bool is_surveying;
    uint32_t workers;
    struct js_labels labels;
    const struct traced_type *part_types[HINT_COUNT];
    VECTOR(struct js_isolate) isolates; /* in the order of the VM's */

    /* Each map leads from an address to an index in the vector before it. */
    VECTOR(struct js_shape) shapes;
    struct map shape_numbers;
    VECTOR(struct js_script) scripts;
    struct map script_numbers;
    VECTOR(struct js_function) functions;
    struct map function_numbers;
    VECTOR(struct js_scope) scopes;
    struct map scope_numbers;
    VECTOR(struct js_ephemeron) ephemerons;
    struct map ephemeron_keys;
    VECTOR(struct traced_type *) named_types;
    struct map types_by_name, types_by_prototype;

    uint32_t recent_shapes[JS_RECENT_SHAPES];
    VECTOR(uint32_t) field_labels;
    struct map key_labels, source_words;
    struct map file_endings; /* how many of the program's files end in each way */
    number_list special[ROLE_COUNT];
    VECTOR(struct js_postponed) postponed;
    number_list loose_blocks; /* Node's own, which objects point at */
    range_list handle_blocks; /* of all isolates */
};

static inline struct js_heap *js_heap_of(struct tracing *tracing)
{
    return (struct js_heap *)tracing;
}

/* The object that a word refers to strongly. Read-only objects are left out, like undefined. */
static ALWAYS_INLINE uint64_t js_target(struct js_heap *heap, uint64_t word)
{
    const struct v8_page *page = v8_is_strong(word) ? v8_page_of(heap->vm, word) : NULL;
    return page && !page->is_read_only ? v8_current_copy(heap->vm, page, word - 1) : 0;
}

static ALWAYS_INLINE uint64_t js_target_at(struct js_heap *heap, uint64_t slot)
{
    return js_target(heap, v8_word(heap->vm, slot));
}

/* Follows a slot that may hold raw data instead. */
static ALWAYS_INLINE void js_follow_any(struct js_heap *heap, uint32_t label, uint64_t slot)
{
    uint64_t target = js_target_at(heap, slot);
    if (target)
        tracing_follow(&heap->tracing, label, slot, target);
}

/* Follows a slot that must hold a value. */
static ALWAYS_INLINE void js_follow(struct js_heap *heap, uint32_t label, uint64_t slot)
{
    uint64_t word = v8_word(heap->vm, slot);
    if (!v8_is_strong(word))
        return;
    const struct v8_page *page = v8_page_of(heap->vm, word);
    if (!page)
        heap->tracing.broken++;
    else if (!page->is_read_only)
        tracing_follow(&heap->tracing, label, slot, v8_current_copy(heap->vm, page, word - 1));
}

static inline uint32_t js_label(struct js_heap *heap, enum tracing_way way, const char *text,
                                const char *advice)
{
    return tracing_label(&heap->tracing, (struct tracing_label){way, text, HINT_NONE, advice});
}

static inline const char *js_keep(struct js_heap *heap, const char *text)
{
    return names_keep(&heap->tracing.base.labels, text);
}

/* The isolate of an object. */
static inline struct js_isolate *js_isolate_of(struct js_heap *heap, uint64_t object)
{
    const struct v8_page *page = v8_page_of(heap->vm, object);
    return &heap->isolates.items[page ? page->isolate : 0];
}

#endif
