/* Counts of a runtime's objects, by type and by owner, and how its heap is used. */
#ifndef INSPECTOR_FINDINGS_OBJECTS_H
#define INSPECTOR_FINDINGS_OBJECTS_H

#include "inspector/findings/block_groups.h"

/* Resident bytes. They add up to the heap's line in the ledger. */
struct objects_usage {
    bool is_known; /* false unless the objects were followed from their roots */
    bool has_free; /* if not, the free space counts as garbage */
    uint64_t live_bytes, soft_bytes, finalizable_bytes, weak_bytes, garbage_bytes, free_bytes;
    enum memory_kind kind;
    uint64_t lost_bytes;
    uint64_t owned_garbage_bytes; /* the part of the garbage that has findings of its own */
};

/* OWNERSHIP may be NULL. */
struct objects_usage objects_usage(const struct ownership *ownership);

/* Adds the heap of another process, which must be known and of the same kind. */
void objects_usage_add(struct objects_usage *sum, struct objects_usage more);

struct object_group {
    const char *type;
    uint32_t step; /* the runtime's step that has most of the bytes */
    uint64_t objects, bytes, resident_bytes, step_bytes;
};

typedef VECTOR(struct object_group) object_group_list;

/* Objects by type, largest first: those at the flagged steps of the path tree, or else all live
 * ones. */
void objects_count_types(const struct ownership *ownership, const uint8_t *wanted_steps,
                         object_group_list *out);

/* The live objects of one type, by their root. */
void objects_count_roots(const struct ownership *ownership, const char *type,
                         object_group_list *out);

/* A short name lacks the package or the outer class. */
enum type_match { TYPE_MATCH_NONE, TYPE_MATCH_PART, TYPE_MATCH_SHORT, TYPE_MATCH_WHOLE };

enum type_match objects_match_type(const char *type, const char *text);

/* Adds a group for each root of lost objects, with all that they hold. Its type is the root's. */
void objects_add_lost(struct model *model, const struct block_filter *filter,
                      struct block_groups *out);

#endif
