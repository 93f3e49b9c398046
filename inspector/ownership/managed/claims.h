/*
 * Which managed object holds which node. A closed object may keep its address, which malloc then
 * gives to another. So the claims on each node are weighed, and a close rival is reported.
 */
#ifndef INSPECTOR_OWNERSHIP_MANAGED_CLAIMS_H
#define INSPECTOR_OWNERSHIP_MANAGED_CLAIMS_H

#include "inspector/ownership/managed/pools.h"
#include "inspector/ownership/path_tree.h"
#include "inspector/ownership/roots.h"

/* One claim stands for all fields of one step that point into one node. */
struct claim {
    uint64_t address, value; /* of the best of them */
    uint32_t node, step;
    uint32_t earlier;    /* the number, from 1, of another claim on the node */
    bool is_head : 1;    /* it points into the node's first bytes */
    bool fits : 1;       /* its object has the node's size in a field */
    bool is_flagged : 1; /* see CLOSING_FLAGGED */
    bool is_sure : 1;    /* see enum native_use */
    bool is_data : 1;
    bool has_won : 1;
    bool is_weak : 1; /* it yields to any strong pointer */
};

/* What the fields of one step point at. */
struct claim_step {
    /* Fields whose objects are open or flagged, counted apart. */
    struct claim_counts {
        uint64_t all;
        uint64_t dangling; /* they point at free memory, or at the same block as another */
    } counts[2];
    uint64_t won, won_though_flagged, vouched; /* counts of nodes */
    uint32_t owner, path_step;
    bool is_kept; /* it has a step of its own in the path tree */
};

struct rivalry {
    uint32_t owner, rival;
    uint64_t nodes;
    uint32_t node; /* the last of them */
};

/* In place of its last claim, for a block that is an object itself. */
#define CLAIMS_IS_OBJECT UINT32_MAX

struct claims {
    const struct references *references;
    struct graph_reader reader;
    uint32_t *latest; /* by node: the number, from 1, of its last claim */
    VECTOR(struct claim) list;
    VECTOR(struct claim_step) steps; /* by the number of the managed step */
    VECTOR(struct rivalry) rivalries;
    struct map rivalry_indexes;
    struct pools pools;
    bool has_sure;      /* some claims are */
    struct map dropped; /* from a node to the type of the garbage that points at it */
};

struct claims *claims_create(const struct graph *graph, const struct references *references);
void claims_destroy(struct claims *claims);

/* Picks the winning claim on each node. The steps have their owners. */
void claims_judge(struct claims *claims);

/* Scans the managed heap for the dead objects that were dropped without being closed. */
struct error *claims_find_dropped(struct claims *claims, struct types *types);

static inline uint32_t claims_path_step(const struct claims *claims, const struct claim *claim)
{
    return claims->steps.items[claim->step].path_step;
}

static inline uint32_t claims_owner(const struct claims *claims, const struct claim *claim)
{
    return claims->steps.items[claim->step].owner;
}

/* Notes that RIVAL points at OWNER's node too, unless the runtime is sure that OWNER holds it. */
void claims_add_rival(struct claims *claims, uint32_t node, uint32_t owner, uint32_t rival);

/* Whether many of these objects have addresses that cannot be their own. */
static inline bool claims_dangle(struct claim_counts counts)
{
    return counts.dangling >= 2 && 10 * counts.dangling >= counts.all;
}

#endif
