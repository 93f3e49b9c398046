/* The breadth-first search of the Java heap. It is private to heap/. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_MARKING_MARKING_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_MARKING_MARKING_H

#include "inspector/runtime/hotspot/heap/groups.h"

enum { MARKING_CHUNK_BITS = 19 };

/* An object that has been reached, in the order of the search. */
struct marked {
    uint64_t word : 47;     /* its address divided by 8 */
    uint64_t is_opened : 1; /* a cleaner whose fields are now followed */
    uint32_t way; /* its edge until it is visited; then its group, or 0 if it is no object */
} __attribute__((packed));

struct marking_reference {
    uint64_t object;
    uint32_t edge;
} __attribute__((packed));

struct marking {
    struct holders *holders;
    struct workspace *workspace;
    struct error *error;
    struct groups groups;
    struct marking_loaders *loaders;
    uint64_t *bits; /* one for each word of the space */
    VECTOR(struct marked *) chunks;
    uint32_t count, visited;
    uint32_t first_weak; /* the objects from here on are only weakly reachable */

    VECTOR(uint32_t) soft, weak, cleaners; /* references that are followed in a later round */
    VECTOR(struct marking_reference) root_references;
    repeat_list repeats;
    struct frame_marking *frames;
    VECTOR(uint64_t) virtual_threads; /* that have been put off; see virtual.c */
    uint64_t thread_in_hand;          /* the one whose turn has come */
    bool has_grouped_threads;
    uint64_t resident_bytes; /* of the objects that have been visited */
    uint64_t elements_left;  /* damaged arrays can overlap */
    bool is_guessing;        /* some of the objects that were reached may be long dead */
    uint64_t broken;
};

static inline struct marked *marking_at(const struct marking *marking, uint32_t index)
{
    return &marking->chunks.items[index >> MARKING_CHUNK_BITS][index % (1 << MARKING_CHUNK_BITS)];
}

static inline uint64_t marking_object_at(const struct marking *marking, uint32_t index)
{
    return (uint64_t)marking_at(marking, index)->word * 8;
}

/* NULL if there is no object at that address. */
static inline const struct shape *marking_shape_of(struct marking *marking, uint64_t object)
{
    return shapes_of(&marking->holders->shapes, &marking->holders->space, object);
}

/* Takes NAME, and returns the edge from that root. Roots of one name share their step. */
uint32_t marking_add_root(struct marking *marking, enum managed_root kind, char *name);

/* Queues OBJECT at the end of EDGE, unless it has been reached or is 0. */
void marking_reach(struct marking *marking, uint64_t object, uint32_t edge);

/* Does the same for each word or half word of RANGE that looks like a reference. */
void marking_guess(struct marking *marking, struct range range, uint32_t edge);
void marking_guess_word(struct marking *marking, uint64_t word, uint32_t edge);

/* Keeps the search from passing through OBJECT. Returns its shape, or NULL for no object. */
const struct shape *marking_exclude(struct marking *marking, uint64_t object);

/* Queues an object whether or not it is marked. */
void marking_enqueue(struct marking *marking, struct marked marked);

/* Whether an object begins there, and is not the old copy of one that has moved. */
bool marking_is_object(struct marking *marking, uint64_t address);

/* Also true for an address that cannot be an object. */
bool marking_is_marked(struct marking *marking, uint64_t object);

/* The current address of OBJECT, which the collector may have moved. */
uint64_t marking_follow(struct marking *marking, uint64_t object);

/* The object that the field or element at ADDRESS refers to, or 0. */
uint64_t marking_read(struct marking *marking, uint64_t address);

/* Visits all queued objects and everything that is reachable from them. */
void marking_visit_queued(struct marking *marking);

/* Queues what the frames in a stack chunk of this group refer to. */
void marking_visit_chunk(struct marking *marking, uint64_t object, uint32_t group);
void marking_forget_frames(struct marking *marking);

/* Returns true if this virtual thread will be queued again later, under a root of its own. */
bool marking_put_off_thread(struct marking *marking, uint64_t object, const struct shape *shape);

/* The search calls these; loaders.h has the rest. */

/* OBJECT is of a shape that leads to a loader, and a root leads to it through GROUP. */
void marking_loaders_visit(struct marking *marking, uint64_t object, const struct shape *shape,
                           uint32_t group);

/* Gives the managed heap its list of pinned and dead loaders. */
void marking_loaders_publish(struct marking *marking);

void marking_loaders_destroy(struct marking_loaders *loaders);

/* The steps of holders_mark, in their order. Each is in a file of its own. */

/* Marks from the roots that keep objects alive, in the order of their kinds. */
void marking_from_roots(struct marking *marking);

/* Follows soft, final and weak references, and counts what each kind adds. */
void marking_follow_references(struct marking *marking);

/* Gives advice to the steps that lead through the queue of a thread pool. */
void marking_advise_on_pools(const struct marking *marking);

/* A cleaner's memory belongs to its object. Queues the cleaners of marked objects; false if none.
 */
bool marking_open_cleaners(struct marking *marking);

#endif
