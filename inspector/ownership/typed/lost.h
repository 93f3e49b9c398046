/* The types of lost blocks, and the cycles among them. */
#ifndef INSPECTOR_OWNERSHIP_TYPED_LOST_H
#define INSPECTOR_OWNERSHIP_TYPED_LOST_H

#include "inspector/ownership/typed/walk.h"

/* Types the unreached blocks that have a vtable or are in a cycle of Rc or Arc, and those that they
 * lead to. They stay unreached. */
void lost_find_types(struct walker *walker);

#endif
