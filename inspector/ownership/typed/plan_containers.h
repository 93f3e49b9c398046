/* The library types whose DWARF does not tell which of their elements are in use, or what those
 * are. */
#ifndef INSPECTOR_OWNERSHIP_TYPED_PLAN_CONTAINERS_H
#define INSPECTOR_OWNERSHIP_TYPED_PLAN_CONTAINERS_H

#include "inspector/ownership/typed/slots.h"

/*
 * Adds the slots of such a type. Returns false if the general rules apply, and then may have told
 * the position the type of the container's nodes.
 */
bool plan_containers_add(struct position *at, const struct debug_type *type);

#endif
