/*
 * A type's plan lists where its objects have pointers, and what to do with each.
 *
 * One rule folds containers: only the fields of the user's own types have names. All that a
 * library's types lead to belongs to the last such field.
 */
#ifndef INSPECTOR_OWNERSHIP_TYPED_PLAN_H
#define INSPECTOR_OWNERSHIP_TYPED_PLAN_H

#include "inspector/ownership/typed/slots.h"

/* Never NULL. */
struct plan *plans_get(struct plans *plans, uint32_t number);
void plans_deinit(struct plans *plans);

/* Whether the field of one of PLAN's slots is a smart pointer to PLAN's own type, as in a tree. */
bool plans_is_recursive(struct plans *plans, const struct plan *plan, struct slot *slot);

static inline struct plan *plans_target(struct plans *plans, struct slot *slot)
{
    return slot->target ? slot->target : (slot->target = plans_get(plans, slot->type));
}

#endif
