/* The outside memory of several processes. An object that several have open or mapped counts once.
 */
#ifndef INSPECTOR_FINDINGS_FAMILY_SUM_OUTSIDE_H
#define INSPECTOR_FINDINGS_FAMILY_SUM_OUTSIDE_H

#include "inspector/findings/family/sum_findings.h"

/* That a member has an object. The object has no name, and comes first, for outside_compare_keys.
 */
struct holding {
    struct outside_object object;
    uint32_t member;
};

/* All zero is empty. */
struct summed_outside {
    struct outside all;
    VECTOR(struct holding) holdings;
    struct outside_subject subject;
    outside_group_list groups;
};

/* REPEATED has the pages of the MAPPINGS that were counted for an earlier process. */
void summed_outside_add(struct summed_outside *sums, uint32_t member, const struct outside *outside,
                        const mapping_list *mappings, const range_list *repeated);

/* Groups the objects, once they are normalized and the subject is set. Adds a finding for each. */
void summed_outside_finish(struct summed_outside *sums, struct summed_findings *findings);
void summed_outside_deinit(struct summed_outside *sums);

#endif
