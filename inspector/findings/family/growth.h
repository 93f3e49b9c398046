/* What grew in a family between two readings, and in which of its processes. */
#ifndef INSPECTOR_FINDINGS_FAMILY_GROWTH_H
#define INSPECTOR_FINDINGS_FAMILY_GROWTH_H

#include "inspector/findings/family/family.h"
#include "inspector/findings/growth.h"

/* Like growth_add. */
void family_add_to_growth(struct growth *growth, const struct family *family, int side);

/* Lists the members of AFTER in which the entry's owner has grown, with their growth. */
void family_find_growers(const struct family *before, const struct family *after,
                         const struct growth_entry *entry, portion_list *out);

#endif
