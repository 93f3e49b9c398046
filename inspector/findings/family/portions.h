/* Which processes of a family have something, and how much each has. */
#ifndef INSPECTOR_FINDINGS_FAMILY_PORTIONS_H
#define INSPECTOR_FINDINGS_FAMILY_PORTIONS_H

#include <sys/types.h>

#include "base/vector.h"

struct portion {
    uint32_t member;          /* its number in the family */
    uint64_t bytes;           /* 0 if it only shares the pages of another process */
    uint64_t passed_on_bytes; /* the part that its forks have inherited */
};

typedef VECTOR(struct portion) portion_list;

/* Members are added in their order, so a member that is listed already is the last. */
static inline bool portions_end_with(const portion_list *portions, uint32_t member)
{
    return portions->count && portions->items[portions->count - 1].member == member;
}

void portions_add(portion_list *portions, uint32_t member, uint64_t bytes);

/* Notes that a later process has BYTES of it from the first. */
void portions_pass_on(portion_list *portions, uint64_t bytes);

/* What a master has passed on does not make it stand out, so the next functions go by this. */
static inline uint64_t portion_weight(const struct portion *portion)
{
    return portion->bytes - MIN(portion->bytes, portion->passed_on_bytes);
}

/* The first of the heaviest. The list must not be empty. */
const struct portion *portions_largest(const portion_list *portions);

/* The median of all but the largest; 0 if there is no other. */
uint64_t portions_usual_bytes(const portion_list *portions);

/* The largest, if it has far more than is usual; else NULL. */
const struct portion *portions_outlier(const portion_list *portions);

#endif
