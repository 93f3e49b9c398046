/*
 * What grew between two snapshots. It goes by identities, so two runs of one program compare too.
 */
#ifndef INSPECTOR_FINDINGS_GROWTH_H
#define INSPECTOR_FINDINGS_GROWTH_H

#include "inspector/findings/findings.h"
#include "inspector/findings/owner_changes.h"

enum { GROWTH_BEFORE, GROWTH_AFTER };

/* A kind is a line of the ledger. A type has the live objects of a runtime's heap. Fields and the
 * types of blocks come from the DWARF. */
enum growth_key {
    GROWTH_OF_OWNER,
    GROWTH_OF_TYPE,
    GROWTH_OF_KIND,
    GROWTH_OF_FIELD,
    GROWTH_OF_BLOCK_TYPE
};

struct growth_entry {
    enum growth_key key;
    enum memory_kind kind;
    /* For a type or a field, this has its name. A field's owner is its module. */
    struct identity owner;
    enum verdict verdict;
    bool is_outside;
    enum outside_kind outside_kind; /* in place of the kind, if it is outside */
    uint64_t bytes[2], allocated_bytes[2], objects[2];
    uint64_t taken_over_bytes; /* an estimate of its blocks that another owner had before */
};

/* All zero is empty. */
struct growth {
    VECTOR(struct growth_entry) entries;
    struct growth_side {
        uint64_t resident_bytes, taken;
        pid_t pid;
        char *program;
        bool has_residency, is_approximate;
        bool is_copied, is_walked, has_recorded_blocks, has_objects, has_fields;
        bool has_outside;
        uint64_t outside_bytes;
        struct cgroup_sample cgroup;
    } sides[2];
    bool is_comparable;              /* if not, only large changes outside have entries */
    owner_change_list owner_changes; /* these refer to entries by number, until growth_finish */
    string_list warnings;            /* the doubts about the base, and about the comparison */
};

/* Keeps what is needed of the model, so that only one snapshot need be in memory at a time. */
struct error *growth_add(struct growth *growth, struct model *model, int side);

/* The part of that in growth_typed.c. */
struct error *growth_add_typed(struct growth *growth, struct model *model, int side);

/* The part of growth_add that needs no model. The side must be set already. */
void growth_add_outside(struct growth *growth, const struct outside *outside,
                        struct cgroup_sample cgroup, int side);

/* Joins the two sides, drops what has not changed, and puts what grew most first. */
void growth_finish(struct growth *growth);

/* The caller frees it. */
char *growth_name(const struct growth_entry *entry);

static inline bool growth_has_outside(const struct growth *growth)
{
    return growth->sides[GROWTH_BEFORE].has_outside && growth->sides[GROWTH_AFTER].has_outside;
}

/* Negative if it shrank. */
static inline int64_t growth_of(const uint64_t bytes[2])
{
    return (int64_t)(bytes[GROWTH_AFTER] - bytes[GROWTH_BEFORE]);
}

void growth_deinit(struct growth *growth);

#endif
