/* The types of the blocks that each field holds itself. One field can hold several classes. */
#ifndef INSPECTOR_FINDINGS_STEP_TYPES_H
#define INSPECTOR_FINDINGS_STEP_TYPES_H

#include "inspector/ownership/ownership.h"

struct step_type {
    uint32_t step, type;
    uint64_t blocks, bytes, resident_bytes;
};

typedef VECTOR(struct step_type) step_type_list; /* by step, and then the heaviest first */

void step_types_count(const struct ownership *ownership, step_type_list *out);

/* The index of the first entry whose step is not below STEP. */
size_t step_types_find(const step_type_list *list, uint32_t step);

#endif
