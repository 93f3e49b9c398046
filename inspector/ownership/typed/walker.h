/*
 * The state of a walk along typed pointers. It is private to this folder.
 *
 * A walk claims nodes for the search, as its own visits do. Words that the types do not explain are
 * left to the search, so a walk changes who holds a block and never whether it is held.
 */
#ifndef INSPECTOR_OWNERSHIP_TYPED_WALKER_H
#define INSPECTOR_OWNERSHIP_TYPED_WALKER_H

#include "inspector/ownership/search/search.h"
#include "inspector/ownership/typed/plan.h"

/* Objects of one type in a row, which wait for their visit. */
struct objects {
    struct plan *plan;
    uint64_t address, count;
    uint64_t end;     /* of their block */
    uint64_t control; /* in a hash table, the first one's control byte; the others' are below it */
    uint64_t block;   /* its start, if this is the last visit to the block; else 0 */
    uint32_t node, step;
    uint32_t spare_before; /* unused bytes at the start of the block */
    bool has_spare;        /* the block is known to be unused after these objects */
};

/* A slot that waits until the firmer ones have had their turn. */
struct waiting {
    struct slot *slot;
    uint64_t address;
    uint32_t node, step;
};

typedef VECTOR(struct waiting) waiting_list;

struct walker {
    struct search_guide guide;
    struct search *search;
    struct ownership *ownership;
    struct plans *plans;
    struct graph_reader reader, checker; /* the first stays at the block that is being claimed */
    struct cursor cursor;

    VECTOR(struct objects) queue;
    size_t first; /* of the queue */
    waiting_list waiting[RANK_LOST + 1][HOLD_COUNT];
    range_list unexplained[RANK_LOST + 1]; /* blocks that may have other pointers too */
    struct map inner_objects;              /* those within a pool that have been visited */
    enum rank rank;                        /* roots up to this one have their turn */
    enum hold loosest;                     /* the hold of the pointers whose turn it is */
    bool takes_borrowed;
    number_list handed_over;        /* by step: how many blocks have been left to the search */
    VECTOR(struct entry) held_back; /* those that are claimed, but not in its queue yet */

    /* Among lost blocks. */
    bool is_lost;
    uint64_t cycle_start, claimed_bytes;
    uint32_t closing_step;    /* of an owning pointer back to that start, or 0 */
    const struct plan *guess; /* the type of that start, if no vtable proves it */
    number_list guessed;      /* the nodes that have been claimed on that guess */
};

/* A pointer that is being followed. */
struct pointer {
    struct slot *slot;
    uint64_t address, value;
    uint32_t holder, step;
};

/* 0 if it cannot be read. */
static inline uint64_t walker_word(struct walker *walker, uint64_t address)
{
    uint64_t word = 0;
    if (address >= ROOTS_COPIES)
        return roots_read_copy(&walker->ownership->roots, address);
    return address % 8 == 0 && cursor_read_word(&walker->cursor, address, &word) ? word : 0;
}

/* The same for a word whose type says that it is a pointer. */
static inline uint64_t walker_pointer(struct walker *walker, uint64_t address)
{
    return processor_untag(walker->cursor.snapshot->processor, walker_word(walker, address));
}

static inline struct path_step *walker_step(const struct walker *walker, uint32_t step)
{
    return &walker->ownership->path_tree.list.items[step];
}

static inline bool walker_is_free(const struct walker *walker, uint32_t node)
{
    uint32_t step = walker->search->links[node].path_step;
    return !step || (step & PENDING);
}

static inline enum rank walker_rank_of(const struct walker *walker, uint32_t step)
{
    return walker->ownership->roots.owners.items[walker_step(walker, step)->owner].rank;
}

/* Whether the block has no type, or only that of bytes. */
static inline bool walker_may_be_pool(const struct walker *walker, uint32_t node)
{
    const struct block_type *type = ownership_block_type(walker->ownership, node);
    return !type || type->size == 1;
}

/* What a block turns out to be. */
struct contents {
    struct plan *plan; /* NULL if it is none of the slot's business */
    uint64_t address, count;
    bool is_whole; /* the objects explain the size of the block */
};

/* contents.c: checks that the block can have what a pointer's type says. */
struct contents contents_of_block(struct walker *walker, struct slot *slot, uint64_t value,
                                  struct range block);
/* Whether the words at ADDRESS are pointers where the type has them, and only there. */
bool contents_fit(struct walker *walker, const struct plan *plan, uint64_t address);
/* The class of the object that has this vtable, or NULL. */
struct plan *contents_of_vtable(struct walker *walker, uint64_t vtable);
/* The number of the block's type among the ownership's, or 0. */
uint32_t contents_type(struct walker *walker, struct contents contents, struct range block);

/* follow.c: claims what a slot leads to. Returns false if the type does not fit. */
bool follow_slot(struct walker *walker, const struct pointer *pointer);

/* visit.c: takes each pointer of the objects, or of a root that has a type. */
void visit_objects(struct walker *walker, struct objects objects);
void visit_variable(struct walker *walker, const struct root *root);
/* Follows a pointer. If its type does not fit, it waits for a looser hold or goes to the search. */
void visit_pointer(struct walker *walker, const struct pointer *pointer, enum hold hold);

#endif
