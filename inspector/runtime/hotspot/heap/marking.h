/* The breadth-first search of the Java heap. It is private to this folder. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_MARKING_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_MARKING_H

#include "inspector/runtime/hotspot/heap/holders.h"

/* The root's step and full name are created only if it turns out to hold native memory. */
struct marking_root {
    enum managed_root kind;
    const char *name;            /* the full name; or the class's name if there is a field */
    uint64_t field;              /* a symbol, or 0 */
    struct holder_field through; /* a field of a Thread, if its shape is set */
    uint32_t step;
};

/* An object that has been reached, in the order of the search. */
struct marked {
    uint64_t word : 44; /* its address divided by 8 */
    uint64_t step : HOLDERS_STEP_BITS;
    uint32_t parent : 30;    /* the index of an earlier object or of a root */
    uint32_t below_root : 1; /* whether the parent is a root */
    uint32_t is_opened : 1;  /* a cleaner whose fields are now followed */
} __attribute__((packed));

struct marking {
    struct holders *holders;
    struct workspace *workspace;
    struct error *error;
    uint64_t *bits; /* one for each word of the space */
    VECTOR(struct marked *) chunks;
    uint32_t count, visited;
    VECTOR(struct marking_root) roots;
    VECTOR(uint32_t) soft, cleaners; /* references that are followed in a later round */
    uint64_t elements_left;          /* damaged arrays can overlap */
    VECTOR(uint32_t) path;
    bool is_guessing; /* some of the objects that were reached may be long dead */
    bool follows_forwarding;
    uint64_t broken;
};

uint32_t marking_add_root(struct marking *marking, struct marking_root root);

/* Queues OBJECT below a root, unless it has been reached or is 0. */
void marking_reach(struct marking *marking, uint64_t object, uint32_t root);

/* Does the same for each word or half word of RANGE that looks like a reference. */
void marking_guess(struct marking *marking, struct range range, uint32_t root);
void marking_guess_word(struct marking *marking, uint64_t word, uint32_t root);

/* Keeps the search from passing through OBJECT. Returns its shape, or NULL for no object. */
const struct shape *marking_exclude(struct marking *marking, uint64_t object);

/* The current address of OBJECT, which the collector may have moved. */
uint64_t marking_follow(struct marking *marking, uint64_t object);

/* The object that the field or element at ADDRESS refers to, or 0. */
uint64_t marking_read(struct marking *marking, uint64_t address);

/* Visits all queued objects and everything that is reachable from them. */
void marking_visit_queued(struct marking *marking);

/* A cleaner's memory belongs to its object. Queues the cleaners of marked objects; false if
 * none. */
bool marking_open_cleaners(struct marking *marking);

uint32_t marking_root_step(struct marking *marking, uint32_t number);

/* Marks from the roots that keep objects alive, in the order of their kinds. */
void marking_from_roots(struct marking *marking);

#endif
