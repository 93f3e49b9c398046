/* For one node: the chain of pointers from its root, and every word that points at it. */
#ifndef INSPECTOR_OWNERSHIP_REFERRERS_H
#define INSPECTOR_OWNERSHIP_REFERRERS_H

#include "inspector/ownership/ownership.h"

struct referrer {
    uint64_t address; /* of the word; 0 for a register */
    uint64_t value;
    uint32_t owner;
    const struct thread *thread; /* whose register it is */
    uint32_t step;               /* of the path to the managed field that it is, or 0 */
};

enum { REFERRERS_MAX_KEPT = 10000 };

struct referrers {
    VECTOR(struct referrer) list; /* roots first */
    uint64_t count;               /* with those that were not kept */
};

/* The words of roots and nodes that point into TARGET. The words of TARGET itself are left out. */
struct error *referrers_find(const struct ownership *ownership, struct range target,
                             struct referrers *out);

/* The node's owner, then each node on the way down to it. Repeats are folded. */
void referrers_path(const struct ownership *ownership, uint32_t node, string_list *path);

/* Whether any block at or below one of these sibling steps points at one at or below the other, or
 * a block of a third sibling points at both. */
bool referrers_join_steps(const struct ownership *ownership, uint32_t first, uint32_t second);

#endif
