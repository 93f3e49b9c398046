/*
 * The breadth-first search of native memory, for the marker, which says where it starts.
 *
 * A node's link says how far it has got. Its path step is 0 until something points at it; the
 * holder's step with PENDING while that is only a weak pointer; the holder's step once it is
 * queued; and its own once it has been visited.
 */
#ifndef INSPECTOR_OWNERSHIP_SEARCH_SEARCH_H
#define INSPECTOR_OWNERSHIP_SEARCH_SEARCH_H

#include "inspector/ownership/search/entry.h"
#include "inspector/ownership/search/pointer_filter.h"

#define PENDING (UINT32_C(1) << 31)
#define UNWATCHED (MANAGED_HOLDER - 1)

/* In a larger holder without a class, pointers are taken for the elements of an array. */
enum { LARGEST_STRUCTURE = 256 };

/* What is being read for pointers. */
struct holder {
    uint32_t node, path_step;
    struct range range;
    bool has_fields;
};

enum mode {
    MODE_HELD,
    MODE_STRONG,   /* ignores weak pointers */
    MODE_REFERRED, /* only notes which of the unreached blocks another one points at */
    MODE_LOST,
};

/* What follows the pointers that have types, ahead of the search; see typed/walk.h. */
struct search_guide {
    void (*spread)(struct search_guide *guide);
    /* Returns whether it will visit this block, which has a vtable. */
    bool (*take_object)(struct search_guide *guide, struct graph_node node, uint32_t step);
    bool has_work;
    struct map ignored_words; /* the addresses of weak pointers, until those have their turn */
};

struct search {
    struct ownership *ownership;
    struct link *links;
    struct summaries summaries;
    struct graph_reader pointers, nodes; /* one for what a node points at, one for the node */
    struct search_guide *guide;          /* may be NULL */
    enum mode mode;
    enum rank rank;
    uint32_t leader;      /* the lost block that is being followed */
    uint32_t watched;     /* a second pointer to a node with this holder is of interest */
    struct range guarded; /* a block whose vtable is in here is skipped */

    /* Two levels of the search share one array, and grow toward each other from its ends. */
    struct entry *level, *next_level;
    ptrdiff_t direction; /* of the next level */
    size_t next_count;

    struct entry *pending; /* in the order of their holders' ranks */
    size_t pending_count;
    uint64_t visited;
    bool interrupted;
    pointer_filter *pointer_filter;
    struct parallel_mark
        *parallel_mark;  /* if set, nodes are only marked, and get no step of their own */
    struct search *lead; /* while several threads are at work; it keeps the pending entries */
    uint32_t recent_pages[256];
};

/*
 * While several threads mark, every access to a link is atomic and takes both halves at once. None
 * needs an order: a link announces no other data, and entries change threads only under a lock.
 */
static ALWAYS_INLINE struct link search_link(const struct search *search, uint32_t node)
{
    struct link link;
    __atomic_load(&search->links[node], &link, __ATOMIC_RELAXED);
    return link;
}

static inline void search_enqueue(struct search *search, struct entry entry)
{
    search->next_level[(ptrdiff_t)search->next_count++ * search->direction] = entry;
}

/* Lets the node wait for a weak claim from the link's step, unless one that is no worse has it. */
void search_hold_weakly(struct search *search, uint32_t node, struct link link, struct entry entry);

/* These take VALUE, and each word of RANGE, for a pointer from the holder. */
void search_take(struct search *search, const struct holder *holder, uint64_t value);
void search_scan(struct search *search, const struct holder *holder, struct range range);

/* Visits all that is queued, and all that this leads to. */
void search_spread(struct search *search);

/*
 * The rest, in parallel_mark.c, spreads a search over several cores. Chance then decides which root
 * of a rank gets a node, so this serves only where nothing but the loss is asked for.
 */

/* Uses as many threads as there is room for. COUNT is the most entries that a queue can get. */
struct parallel_mark *parallel_mark_create(struct workspace *workspace, uint64_t count);
void parallel_mark_destroy(struct parallel_mark *parallel_mark, struct workspace *workspace);

/* As search_spread, which each member calls for its share. */
void parallel_mark_spread(struct parallel_mark *parallel_mark, struct search *lead);

/* Gives an idle thread, if there is one, some of the last of COUNT entries. Returns how many. */
size_t parallel_mark_offer(struct parallel_mark *parallel_mark, const struct entry *entries,
                           ptrdiff_t direction, size_t count);

#endif
