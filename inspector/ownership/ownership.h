/*
 * Who holds each node. Strong pointers spread first, from the roots of each rank in turn and
 * nearest first; weak ones then claim what is left. A block that nothing reaches is lost.
 */
#ifndef INSPECTOR_OWNERSHIP_OWNERSHIP_H
#define INSPECTOR_OWNERSHIP_OWNERSHIP_H

#include "base/bitmap.h"
#include "inspector/ownership/managed/claims.h"

#define NO_HOLDER UINT32_MAX
#define MANAGED_HOLDER (NO_HOLDER - 1)

struct link {
    _Alignas(8) uint32_t path_step;
    /*
     * The node that points at this one, or MANAGED_HOLDER; NO_HOLDER below a root, or if none does.
     */
    uint32_t holder;
};

/* Lost objects that keep each other alive through the same fields. */
struct cycle {
    uint32_t step; /* of the field that closes it. The others are above that */
    uint64_t count, bytes;
    bool is_rust;
};

struct ownership {
    const doubt_list *doubts;
    struct references references;
    struct graph graph;
    struct roots roots;
    struct path_tree path_tree;
    struct types *types;
    struct claims *claims; /* NULL unless there is a runtime whose objects can be read */
    range_list plain_data; /* the ends of blocks that are known to have no pointers */
    struct link *links;    /* by node */
    number_list unreached; /* a bit for each block that no root reaches */
    /* These are NULL or empty unless some module has DWARF. */
    struct plans *plans;
    uint32_t *block_types;            /* by node: a number from 1 among the types of blocks, or 0 */
    VECTOR(struct cycle) cycles;      /* heaviest first */
    uint64_t ring_count, ring_blocks; /* groups of lost blocks in which each is pointed at */
    /* The owners of the nodes that no root reaches. */
    uint32_t mappings_owner, unread_owner, lost_owner;
    bool is_only_loss; /* the owners and paths of held nodes are not known */
};

/* The part of a node whose words may be pointers. */
static inline struct range ownership_pointer_part(const struct ownership *ownership,
                                                  struct range node)
{
    enum { MAX_ROUNDING = 32 };
    const range_list *plain = &ownership->plain_data;
    size_t next = plain->count ? RANGE_SEARCH(plain, node.start) : 0;
    /* If more of the block follows, it is a pool, and the rest may have pointers. */
    if (next < plain->count && plain->items[next].start >= node.start &&
        node.end - plain->items[next].end < MAX_ROUNDING)
        node.end = plain->items[next].start;
    return node;
}

static inline uint32_t ownership_owner_of(const struct ownership *ownership, uint32_t node)
{
    return ownership->path_tree.list.items[ownership->links[node].path_step].owner;
}

static inline const struct tally *ownership_total(const struct ownership *ownership, uint32_t owner)
{
    return &ownership->path_tree.list.items[path_tree_root_of(owner)].total;
}

/* NULL unless the DWARF tells it. */
static inline const struct block_type *ownership_block_type(const struct ownership *ownership,
                                                            uint32_t node)
{
    uint32_t number = ownership->block_types ? ownership->block_types[node] : 0;
    return number ? &ownership->types->of_blocks.items[number - 1] : NULL;
}

/* The first block from NODE on that no root reaches, or the number of blocks. */
static inline uint32_t ownership_next_unreached(const struct ownership *ownership, uint32_t node)
{
    return (uint32_t)bitmap_next(ownership->unreached.items, node,
                                 ownership->graph.heap->block_count);
}

/* Undoes the marking of the lost blocks. */
void ownership_forget_lost(struct ownership *ownership);

/* The kernel merges the loader's few pages with the next mapping, which the loader does not own. */
static inline bool ownership_counts_mappings(const struct ownership *ownership, uint32_t owner)
{
    return owner != ownership->mappings_owner &&
           ownership->roots.owners.items[owner].rank != RANK_LIBC;
}

static inline uint32_t ownership_type_of_mapping(const struct graph_mapping *mapping)
{
    return mapping->region->kind == KIND_ANONYMOUS ? TYPE_MAPPING : TYPE_FILE;
}

/*
 * Its C++ class, else its type in the DWARF, else that of the managed object that holds it, else
 * what its contents are. OWNERSHIP may be NULL.
 */
uint32_t ownership_type_of(const struct ownership *ownership, struct types *types,
                           struct cursor *cursor, const struct block *block);

/* Whether a block that was not reached is certainly lost. */
static inline bool ownership_proves_loss(const struct ownership *ownership)
{
    return doubts_allow_loss(ownership->doubts);
}

/* Who else points at what this managed owner has, as a sentence; or NULL. The caller frees it. */
char *ownership_describe_rivalry(const struct ownership *ownership, uint32_t owner);

/* The owner's label, and those down to STEP. Returns whether a pointer on the way is weak. */
bool ownership_path_to(const struct ownership *ownership, uint32_t step, string_list *path);

/* The same, down to where most of the owner's bytes are. */
void ownership_heaviest_path(const struct ownership *ownership, uint32_t owner, string_list *path);

/* "native", or a runtime's language as JSON spells it. */
const char *ownership_step_language(const struct ownership *ownership,
                                    const struct path_step *step);

/* For a field, the type that it is declared with. NULL if it is unknown. The caller frees it. */
char *ownership_step_type(const struct ownership *ownership, const struct path_step *step);

/* How well the TEXT that a user has typed fits an owner's NAME. The best comes first. */
enum owner_match { MATCH_WHOLE, MATCH_SYMBOL, MATCH_PART, MATCH_NONE };
enum owner_match ownership_match_name(const char *name, const char *text);

/* The owners that match a text best so far. All zero is empty. */
struct owner_matches {
    enum owner_match best;
    size_t count;
    string_list names; /* of the first few */
};

/* Returns whether this owner is among the best. */
bool owner_matches_add(struct owner_matches *matches, enum owner_match match, const char *name);

/* Fails unless exactly one owner matches best. */
struct error *owner_matches_check(const struct owner_matches *matches, const char *text);
void owner_matches_deinit(struct owner_matches *matches);

/* Whether an owner that holds anything has this as its whole name or its symbol. */
bool ownership_has_owner_named(const struct ownership *ownership, const char *text);

/* Finds an owner by its whole name, its symbol, or a part of either that only one owner has. */
struct error *ownership_find_owner(const struct ownership *ownership, const char *text,
                                   uint32_t *owner);

#endif
