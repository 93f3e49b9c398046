/* How much of one process's findings, ledger and paths an earlier process of its family has too. */
#ifndef INSPECTOR_FINDINGS_FAMILY_SHARES_H
#define INSPECTOR_FINDINGS_FAMILY_SHARES_H

#include "inspector/findings/family/inheritance.h"
#include "inspector/findings/findings.h"
#include "inspector/findings/objects.h"

struct share {
    uint64_t resident_bytes;
    uint64_t repeated_bytes; /* of those, on pages that were counted for an earlier process */
    uint64_t copied_bytes;   /* of those, on the process's own copies of its parent's pages */
    uint64_t inherited_blocks, inherited_bytes; /* as allocated */
};

struct shares {
    struct share *findings; /* by the finding's number */
    /* By the number of the path step, for its own nodes. NULL if there is no ownership. */
    struct share *blocks, *mappings, *objects;
    number_list inherited;       /* a bitmap, by the block's number */
    uint64_t ledger[KIND_COUNT]; /* without the repeated pages */
    uint64_t huge_bytes;         /* likewise */
    bool is_fork;
};

/* PARENT is NULL unless the process is a fork of it. */
void shares_init(struct shares *shares, const struct model *model, const struct findings *findings,
                 const range_list *repeated, const struct inheritance *parent);
void shares_deinit(struct shares *shares);

/* How a runtime's heap is used, without the repeated pages. */
struct objects_usage shares_count_objects(const struct shares *shares, const struct model *model);

/* The resident bytes that are neither repeated nor copied. */
static inline uint64_t share_own_bytes(const struct share *share)
{
    return share->resident_bytes -
           MIN(share->resident_bytes, share->repeated_bytes + share->copied_bytes);
}

/* VALUE * PART / WHOLE. */
static inline uint64_t share_scale(uint64_t value, uint64_t part, uint64_t whole)
{
    return part >= whole ? value : (uint64_t)((unsigned __int128)value * part / whole);
}

#endif
