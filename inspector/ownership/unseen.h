/* What the search for pointers could not see, and so what its count of lost blocks may miss. */
#ifndef INSPECTOR_OWNERSHIP_UNSEEN_H
#define INSPECTOR_OWNERSHIP_UNSEEN_H

#include "inspector/ownership/ownership.h"

void unseen_add_doubts(const struct ownership *ownership, doubt_list *doubts);

#endif
