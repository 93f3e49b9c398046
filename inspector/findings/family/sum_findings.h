/* The findings of several processes as one list. They are matched by their identities and paths. */
#ifndef INSPECTOR_FINDINGS_FAMILY_SUM_FINDINGS_H
#define INSPECTOR_FINDINGS_FAMILY_SUM_FINDINGS_H

#include "inspector/findings/family/portions.h"
#include "inspector/findings/family/shares.h"

struct summed_finding {
    uint32_t number; /* in the order of their first appearance */
    enum finding_cause cause;
    enum verdict verdict;
    enum memory_kind kind;
    struct identity owner; /* IDENTITY_UNSHARED for the copies of inherited pages */
    string_list path;
    bool is_part;         /* of an owner that has several findings in one process */
    bool is_runtimes_own; /* at a normal size in each process */
    bool is_of_objects;   /* its owner is a root of a runtime's objects */
    uint32_t field; /* the offset at which such a part begins, if it is a field; or MAP_ABSENT */
    uint64_t bytes, allocated_bytes, count, object_bytes;
    uint64_t copied_bytes; /* of its data, which count for the finding on the copies */
    uint64_t huge_zero_bytes;
    const struct outside_group *outside; /* NULL if it is resident */
    portion_list portions;               /* empty for what only the cgroup has */
    uint32_t example;                    /* the member that has most of it, and gives its path */
    uint64_t example_bytes;              /* that this member has */
    uint32_t next_alike;                 /* with the same key; or MAP_ABSENT */
};

/* All zero is empty. */
struct summed_findings {
    VECTOR(struct summed_finding) list;
    struct names keys;
    VECTOR(uint32_t) first_by_key;
    portion_list copies;
    uint64_t copied_by_kind[KIND_COUNT];
};

/* Returns the sum that FINDING went into. It is valid until the next call. */
const struct summed_finding *summed_findings_add(struct summed_findings *sums, uint32_t member,
                                                 const struct model *model,
                                                 const struct finding *finding,
                                                 const struct share *share);

/* Adds the finding on the copies, and puts the list in the order of `why`. */
void summed_findings_finish(struct summed_findings *sums);
void summed_findings_deinit(struct summed_findings *sums);

/* Whether the copies are only the few pages that every fork writes to. */
bool summed_finding_is_cost_of_fork(const struct summed_finding *sum);

/* Whether it is memory that processes map together, so that none has more of it than another. */
static inline bool summed_finding_is_common(const struct summed_finding *sum)
{
    return sum->cause == CAUSE_FILES || (sum->outside && outside_group_is_usual(sum->outside)) ||
           (sum->cause == CAUSE_REST && sum->owner.kind != IDENTITY_UNSHARED);
}

#endif
