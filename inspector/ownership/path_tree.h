/*
 * The shape of what each owner holds. A step of the tree stands for all nodes that are reached in
 * the same way: the entries of one table, say, or the buffers of those entries. Lists and trees of
 * any length fold into one step. Steps through managed objects and native blocks can alternate.
 */
#ifndef INSPECTOR_OWNERSHIP_PATH_TREE_H
#define INSPECTOR_OWNERSHIP_PATH_TREE_H

#include "inspector/ownership/types.h"

/* Instead of a pointer's offset, for a holder that looks like an array. These are all multiples
 * of 4. */
enum { FIELD_ELEMENT = 0x7ffc };
/* The same for a block in a list of free ones, whose contents are dead. */
enum { FIELD_OF_POOL = FIELD_ELEMENT - 4 };
/* The same for two kinds of weak pointer that lead to a block's start. */
enum { FIELD_TAGGED = FIELD_ELEMENT - 8, FIELD_STALE = FIELD_ELEMENT - 12 };

struct tally {
    uint64_t blocks, bytes, resident_bytes; /* the bytes are of blocks, mappings and objects */
    uint64_t mapped_bytes, mapped_resident_bytes;
    uint64_t file_bytes; /* the resident part of the files that managed objects map */
    uint64_t objects, object_bytes, object_resident_bytes; /* in a runtime's heap */
    uint64_t unused_bytes;          /* resident capacity of containers, past their elements */
    uint64_t buffers, buffer_bytes; /* parts of a pool's chunks; they are no blocks or objects */
};

/* How a node is reached from a node of the parent step, and what it is. */
struct step_key {
    uint32_t parent, type;
    uint64_t size;
    uint16_t field;
    bool weak;
};

/* A step that is named after a field. It has all the blocks of that field's container. */
struct typed_step {
    uint32_t declared, type;    /* of the field, and of its objects, in the DWARF */
    uint64_t objects;           /* of the user's own types. A managed step has this count too */
    uint64_t entries, nodes;    /* in the outermost container's buffers, and as linked nodes */
    uint64_t most_entries;      /* in one container */
    const void *counter, *link; /* the walk's own notes */
    bool is_collection, has_several_types;
    bool is_borrowed; /* a weak pointer or a reference has claimed some of it */
    bool is_capture;  /* the field is a lambda's */
};

struct path_step {
    struct step_key key; /* of its first node. An owner's own step has the parent 0 */
    uint32_t owner;
    uint32_t first_child, next_sibling; /* heaviest first; 0 ends the list */
    uint16_t depth;
    uint16_t
        native_depth; /* native steps in a row down to this one; 0 for a managed step or a root */
    uint32_t holder_type;    /* of the managed object that it is below, or TYPE_NONE */
    bool folded;             /* some of its nodes are reached from it, or from a step below it */
    bool keeps_fields_apart; /* even those that point at blocks of one size */
    bool is_typed; /* then the type in its key is the field's name, and it is not native */
    struct typed_step typed;
    uint64_t smallest, largest;
    struct tally own, total; /* the total has the steps below it too */
};

enum { STEP_CACHE_SIZE = 1 << 13 };

struct path_tree {
    VECTOR(struct path_step) list; /* the first is unused; then the owners' own, by number */
    size_t limit, typed_count;
    struct map children;
    struct step_cache_entry {
        uint64_t key, size;
        uint32_t path_step;
    } cache[STEP_CACHE_SIZE];
};

void path_tree_init(struct path_tree *path_tree, size_t owner_count);
void path_tree_deinit(struct path_tree *path_tree);

static inline uint32_t path_tree_root_of(uint32_t owner)
{
    return owner + 1;
}

/* A new step through managed objects, whose LABEL is among the types' names. */
uint32_t path_tree_add_managed(struct path_tree *path_tree, uint32_t parent, uint32_t label,
                               uint32_t holder_type);

/* The step for a field below PARENT. A field that comes again, as in a tree, keeps its step. */
uint32_t path_tree_find_typed(struct path_tree *path_tree, uint32_t parent, uint32_t label,
                              uint32_t declared);

uint32_t path_tree_find_slowly(struct path_tree *path_tree, const struct step_key *key);

/* The step of a node that is reached this way. */
static inline uint32_t path_tree_find(struct path_tree *path_tree, const struct step_key *key)
{
    uint64_t packed = (uint64_t)key->parent << 40 | (uint64_t)key->type << 16 |
                      (uint64_t)key->field << 1 | key->weak;
    /*
     * Neighbouring sizes get neighbouring entries, which keeps the usual ones in few cache lines.
     */
    uint64_t hash = (packed * UINT64_C(0x9e3779b97f4a7c15) >> 40) + key->size / 16;
    struct step_cache_entry *entry = &path_tree->cache[hash % STEP_CACHE_SIZE];
    if (entry->key != packed || entry->size != key->size)
        *entry =
            (struct step_cache_entry){packed, key->size, path_tree_find_slowly(path_tree, key)};
    return entry->path_step;
}

/* Sums the totals and orders the children, once every node has its step. */
void path_tree_finish(struct path_tree *path_tree);

void tally_add(struct tally *sum, const struct tally *more);
void tally_subtract(struct tally *sum, const struct tally *part);

/* "TlsSession", "8,200-byte block", "101 linked blocks (72 to 152 bytes)". The caller frees it. */
char *path_tree_label(const struct path_tree *path_tree, const struct path_step *path_step,
                      const struct types *types);

/* The resident bytes of the step and all below it, without those of files. */
static inline uint64_t path_step_resident_bytes(const struct path_step *step)
{
    return step->total.resident_bytes - step->total.file_bytes;
}

/* How many objects or elements the step itself stands for. */
static inline uint64_t path_step_object_count(const struct path_step *step)
{
    const struct typed_step *typed = &step->typed;
    uint64_t elements = typed->entries ? typed->entries : typed->nodes;
    if (typed->objects && !(typed->has_several_types && elements))
        return typed->objects;
    return elements || typed->counter ? elements : step->own.blocks;
}

/*
 * Goes down from a step to where most of WHOLE bytes are. BY_RESIDENT weighs the resident bytes
 * that are not files.
 */
uint32_t path_tree_follow_heaviest(const struct path_tree *path_tree, uint32_t path_step,
                                   bool by_resident, uint64_t whole);

#endif
