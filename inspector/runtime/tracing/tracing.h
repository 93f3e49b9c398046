/*
 * A managed heap for any runtime that can say what an object is and what it refers to. The runtime
 * names its roots, and this searches breadth first from them. It builds the steps, counts the
 * objects, and answers `who`.
 *
 * The search has a position: a root, or the object that is being visited. References are followed,
 * and bytes are counted, at that position.
 */
#ifndef INSPECTOR_RUNTIME_TRACING_TRACING_H
#define INSPECTOR_RUNTIME_TRACING_TRACING_H

#include "inspector/runtime/runtime.h"
#include "inspector/runtime/second_roots.h"
#include "inspector/runtime/tracing/reader.h"

/* What a reference adds to a path. */
enum tracing_way {
    WAY_PART,    /* nothing: it leads to a part of its holder, such as a table's buckets */
    WAY_FIELD,   /* a step with the label's text, such as "Session.buffer" */
    WAY_ELEMENT, /* a step such as "500 keys (str)", if the label's text is "key" */
};

/* A label stands for one kind of reference. Look each up once, and keep its number. */
struct tracing_label {
    enum tracing_way way;
    const char *text;
    uint64_t hint;      /* `identify` gets it. It may be the type that a field is declared with */
    const char *advice; /* for the steps from here down; see struct managed_step */
};

/* The label by which a root leads to its own object. */
enum { LABEL_DIRECT };

struct traced_type {
    const char *name;
    void *layout;       /* the runtime's own record, which tracing frees; may be NULL */
    const char *advice; /* for the steps below such an object */
    bool is_generic; /* its objects have different fields, so a chain of them is no linked list */
    uint32_t number;
};

enum object_place {
    PLACE_HEAP,   /* one of the runtime's areas of objects */
    PLACE_MALLOC, /* a block, which then counts as an object and is no native memory */
    PLACE_STATIC, /* anywhere else. It takes no bytes of the heap */
};

struct traced_object {
    uint64_t address;   /* that references to it have */
    struct range range; /* with any header before the address. In malloc, only the start is used */
    const struct traced_type *type;
    enum object_place place;
};

struct tracing;

/* ADDRESS is where the reference is, or 0. A native reference leads to no object. */
typedef void tracing_observer(void *context, uint32_t label, uint64_t address, uint64_t target,
                              bool is_native);

struct tracing_rules {
    const char *task; /* for the progress display */
    /* Names the roots and searches from them, the best first. Returns why the result cannot be
     * trusted, as a clause that the caller frees, or NULL. */
    char *(*mark)(struct tracing *tracing, doubt_list *doubts);
    /* OUT has the address already. Returns false if no object is there. */
    bool (*identify)(struct tracing *tracing, uint64_t hint, struct traced_object *out);
    /* Follows each reference of the object. It may be called again with an observer. */
    void (*visit)(struct tracing *tracing, const struct traced_object *object);
    /* The object that WORD refers to, or 0. WORD may be any number. */
    uint64_t (*guess)(struct tracing *tracing, uint64_t word);

    /* The rest may be NULL. */
    /* The object, live or dead, that has ADDRESS in it, or 0. */
    uint64_t (*find_start)(struct tracing *tracing, uint64_t address);
    /* For `who` and `dump`: the text of a string, or a number; else NULL. The caller frees it. */
    char *(*show_value)(struct tracing *tracing, const struct traced_object *object);
    void (*deinit)(struct tracing *tracing);
};

struct traced_entry {
    uint64_t word : 48; /* the object's address divided by 8 */
    uint32_t way;       /* its edge until it is visited; then its group, or 0 if it is no object */
} __attribute__((packed));

/* One label at one group. */
struct traced_edge {
    uint32_t group, label;
    uint32_t last_type, last_group; /* of the last object that it has led to */
    uint32_t repeats;               /* how often it has led to an object that was marked already */
    uint32_t native_step;           /* 0 until it has led to native memory */
};

struct traced_group {
    struct marked_group marked;
    const struct traced_type *type; /* NULL for a root, and for native memory */
    uint64_t hint;                  /* that its first object was identified with */
    uint64_t elements;              /* those of its objects that a collection has led to */
    const char *noun;               /* for them */
};

/* A block of native memory that may lead back to objects. */
struct traced_passage {
    uint64_t address;
    uint32_t step;
};

enum { TRACING_RECENT_EDGES = 1 << 12 };

/* A runtime's own structure begins with this. */
struct tracing {
    struct managed_heap base;
    const struct tracing_rules *rules;
    const struct runtime_instance *instance;
    struct reader reader;
    uint64_t broken;            /* references that have led to no object */
    struct error *error;        /* once it is set, the search follows nothing more */
    uint32_t position;          /* a group. Save and restore it to follow a reference later */
    tracing_observer *observer; /* while it is set, `visit` must change no state of the search */
    VECTOR(struct tracing_label) labels;
    VECTOR(struct traced_entry) queue;

    /* The rest is private to this folder. */
    void *observer_context;
    void (*part_observer)(void *context, struct range range);
    uint64_t object; /* at the position, or 0 */
    uint64_t words_left;
    uint32_t visited;
    struct names label_keys;
    VECTOR(struct traced_type *) types;
    VECTOR(struct traced_edge) edges;
    VECTOR(struct traced_group) groups;
    struct map edge_numbers, by_edge_and_type, by_step_and_type;
    repeat_list repeats, root_references;
    VECTOR(struct traced_passage) passages;
    uint64_t *own_blocks, *passed_blocks; /* bitmaps, by the numbers of malloc's blocks */
    struct cursor block_cursor;

    /* There is a mark bit for each word, in chunks that are made as they are needed. */
    number_list marks;
    struct map chunks;
    struct recent_chunk {
        uint64_t key, first_bit;
    } recent_chunks[READER_RECENT];
    uint32_t recent_edges[TRACING_RECENT_EDGES];
};

/* For `open_heap`. SIZE is that of the runtime's own structure, which is zeroed. */
struct tracing *tracing_create(size_t size, const struct tracing_rules *rules,
                               const struct runtime_instance *instance,
                               const struct snapshot *snapshot, struct reference_sink sink);

/* These copy the name and the text. The advice must outlive the search. */
struct traced_type *tracing_add_type(struct tracing *tracing, const char *name, void *layout);
uint32_t tracing_label(struct tracing *tracing, struct tracing_label label);

/* Moves the position to a root, and returns its step. Roots of one name are one root. */
struct managed_step *tracing_begin_root(struct tracing *tracing, enum managed_root kind,
                                        const char *name);

/* Moves the position one field further, without an object there. */
void tracing_descend(struct tracing *tracing, uint32_t label);

static inline uint32_t tracing_step(const struct tracing *tracing)
{
    return tracing->groups.items[tracing->position].marked.step;
}

/* Queues OBJECT, unless it is 0 or marked. ADDRESS is where the reference is, or 0. */
void tracing_follow(struct tracing *tracing, uint32_t label, uint64_t address, uint64_t object);

/* Reports a pointer to native memory. If MAY_LEAD_BACK, tracing_search_native looks for objects in
 * that memory. Any other number is ignored. */
void tracing_hold(struct tracing *tracing, uint32_t label, uint64_t address, uint64_t value,
                  bool may_lead_back);

/* Reports native memory that the position surely owns. */
void tracing_own(struct tracing *tracing, uint32_t label, uint64_t address, uint64_t value,
                 enum native_use use);

/* Follows or holds each word of RANGE that looks like a reference. */
void tracing_guess(struct tracing *tracing, uint32_t label, struct range range);

/* Counts memory that is no object of its own, such as a list's array, for the object at the
 * position. With a TYPE, it counts as one object of that type instead. */
void tracing_count(struct tracing *tracing, const struct traced_type *type, struct range range,
                   enum object_place place);

/* Keeps the search from passing through an address. Returns false if it was marked already. */
bool tracing_mark(struct tracing *tracing, uint64_t address);
bool tracing_is_marked(struct tracing *tracing, uint64_t address);

/* Queues an object that tracing_mark has held back. */
void tracing_release(struct tracing *tracing, uint32_t label, uint64_t object);

/* Damaged objects can overlap, so ask before each loop whose length comes from the target. */
bool tracing_may_read(struct tracing *tracing, uint64_t words);

/* Visits all that is queued, and all that it leads to. This moves the position. */
void tracing_search(struct tracing *tracing);

/* Forgets all that has been marked and counted, but keeps the types and labels. A first search that
 * holds no native memory can thus find out which roots the second one should have. */
void tracing_restart(struct tracing *tracing);

/* Makes roots of the globals of other modules that lead to objects, for the function below. */
void tracing_add_native_roots(struct tracing *tracing);

/* Looks for objects in the native memory that has been held, and searches from those. Native
 * memory has stale words, so call this after the exact references have been followed. */
void tracing_search_native(struct tracing *tracing);

/* Lets tracing_search_native go on from the position through VALUE, if that is a block's address.
 * This does not make the position the block's owner. */
void tracing_pass(struct tracing *tracing, uint64_t value);

/* Keeps tracing_search_native out of the block with this address. */
void tracing_avoid_block(struct tracing *tracing, uint64_t address);

/* Whether the block with this number is an object's, or has been searched or avoided. */
static inline bool tracing_knows_block(const struct tracing *tracing, uint32_t number)
{
    return bitmap_test(tracing->own_blocks, number) || bitmap_test(tracing->passed_blocks, number);
}

/* Calls OBSERVER for each reference of the object, and follows none. */
void tracing_observe(struct tracing *tracing, const struct traced_object *object,
                     tracing_observer *observer, void *context);

#endif
