/* Follows pointers by their types in the DWARF, and names the path's steps after their fields. */
#ifndef INSPECTOR_OWNERSHIP_TYPED_WALK_H
#define INSPECTOR_OWNERSHIP_TYPED_WALK_H

#include "inspector/ownership/search/search.h"

struct walker *walk_begin(struct search *search);

/* Follows the owning pointers of all roots, and becomes the search's guide for the rest. */
void walk_owning(struct walker *walker);

/* Gives the other pointers of this rank's roots their turn, ahead of the words that have no type.
 */
void walk_rank(struct walker *walker, enum rank rank);

/* Lets weak and borrowed pointers claim what is left. */
void walk_borrowed(struct walker *walker);

/* For lost.c: visits what is queued, and what its owning pointers lead to; or all typed pointers.
 */
void walk_lost_block(struct walker *walker, bool with_raw_pointers);

/* Accepts a pointer to NULL. */
void walk_end(struct walker **pointer);

#endif
