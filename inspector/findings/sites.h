/* What the recorder has seen allocated and is still there, by where it was allocated. */
#ifndef INSPECTOR_FINDINGS_SITES_H
#define INSPECTOR_FINDINGS_SITES_H

#include "inspector/findings/model.h"

#define ANY_OWNER UINT32_MAX

/* The node's owner, or ANY_OWNER if it is no node or has none. Needs the ownership. */
uint32_t sites_owner_of(const struct model *model, struct graph_reader *reader,
                        const struct allocation *allocation);

/* Estimates, where blocks were sampled. */
struct site_tally {
    double blocks, bytes, resident_bytes, variance;
};

void site_tally_add(struct site_tally *sum, const struct site_tally *more);

/* Three standard deviations of its bytes: the truth lies within this 997 times in 1,000. */
uint64_t site_tally_margin(const struct site_tally *tally);

struct site_filter {
    bool only_lost, with_owners; /* either needs the ownership */
    uint64_t older_than;
    bool with_steps;
    bool
        is_of_profile; /* counts the samples of the runtime's own profile, and not the recorder's */
};

/* Marks the number of a site or a stack as that of a stack in the runtime's profile. */
#define PROFILED (UINT32_C(1) << 30)

/* NULL unless the ownership is there, and the runtime samples its allocations. */
const struct managed_profile *sites_profile(const struct model *model);

struct recorded_site sites_at(const struct model *model, uint32_t site);

/* The allocations of one site that have one owner. */
struct site_group {
    uint32_t site, owner;
    uint32_t step; /* of the path tree: its blocks' if the filter asks for that, else its owner's */
    struct site_tally tally;
};

typedef VECTOR(struct site_group) site_group_list;

void sites_count(const struct model *model, const struct site_filter *filter, site_group_list *out);

#endif
