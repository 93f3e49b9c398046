/* The breadth-first search of the Java heap, as its roots drive it. It is private to this folder.
 */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_MARKING_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_MARKING_H

#include "inspector/runtime/hotspot/heap/holders.h"

/* Its name is made only if it turns out to hold something. */
struct marking_root {
    enum managed_root kind;
    const char *name;            /* all of it; or with a field, its class's */
    uint64_t field;              /* a symbol, or 0 */
    struct holder_field through; /* of a thread, if it has a shape */
    uint32_t step;
};

/* An object that has been reached, in the order of the search. */
struct marked {
    uint64_t word : 44; /* its address over 8 */
    uint64_t step : HOLDERS_STEP_BITS;
    uint32_t parent : 30;    /* an earlier one's index, or a root's */
    uint32_t below_root : 1; /* which of the two */
    uint32_t is_opened : 1;  /* a cleaner whose turn has come */
} __attribute__((packed));

struct marking {
    struct holders *holders;
    struct workspace *workspace;
    struct error *error;
    uint64_t *bits; /* one for each word of the space */
    VECTOR(struct marked *) chunks;
    uint32_t count, visited;
    VECTOR(struct marking_root) roots;
    VECTOR(uint32_t) soft, cleaners; /* references that wait for their turn */
    uint64_t elements_left;          /* damaged arrays can overlap */
    VECTOR(uint32_t) way;
    bool is_guessing; /* some of the objects that were reached may be long dead */
    bool follows_forwarding;
    uint64_t broken;
};

uint32_t marking_add_root(struct marking *marking, struct marking_root root);

/* Queues OBJECT below a root, unless it has been reached or is 0. */
void marking_reach(struct marking *marking, uint64_t object, uint32_t root);

/* The same for each word of RANGE, and each half of one, that looks like a reference. */
void marking_guess(struct marking *marking, struct range range, uint32_t root);
void marking_guess_word(struct marking *marking, uint64_t word, uint32_t root);

/* Keeps the search from passing through OBJECT. Gives its shape, or NULL if it is none. */
const struct shape *marking_block(struct marking *marking, uint64_t object);

/* Where OBJECT is now. */
uint64_t marking_follow(struct marking *marking, uint64_t object);

/* The object that the field or element at ADDRESS refers to, or 0. */
uint64_t marking_read(struct marking *marking, uint64_t address);

/* Visits all that is queued, and all that this leads to. */
void marking_spread(struct marking *marking);

/* What a cleaner will free belongs to its object. Queues those whose object is marked, if any. */
bool marking_open_cleaners(struct marking *marking);

uint32_t marking_root_step(struct marking *marking, uint32_t number);

/* Marks from the roots that keep objects alive, in the order of their kinds. */
void marking_from_roots(struct marking *marking);

#endif
