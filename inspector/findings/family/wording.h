/* The sentences of a finding that is summed over a family. */
#ifndef INSPECTOR_FINDINGS_FAMILY_WORDING_H
#define INSPECTOR_FINDINGS_FAMILY_WORDING_H

#include "inspector/findings/family/family.h"
#include "inspector/findings/wording/wording.h"

/* WORDING has the sentences of the sum's example, or none if it has no example. This
 * turns them into the sum's. */
void family_word_finding(const struct family *family, const struct summed_finding *sum,
                         struct wording *wording);

/* These borrow all that they point at. */
typedef VECTOR(struct summed_finding) summed_finding_list;

/* Lists the findings whose data is on the copies of inherited pages, largest first. */
void family_list_copied(const struct family *family, summed_finding_list *out);

#endif
