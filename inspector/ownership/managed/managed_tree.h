/*
 * Puts a runtime's roots and steps into the owners and the path tree, with their objects' bytes. A
 * step that has neither native memory nor many bytes below it counts with the step above.
 */
#ifndef INSPECTOR_OWNERSHIP_MANAGED_MANAGED_TREE_H
#define INSPECTOR_OWNERSHIP_MANAGED_MANAGED_TREE_H

#include "inspector/ownership/ownership.h"

/* Call these in this order. They fill in the owner and the path step of each of the claims' steps.
 */
void managed_tree_add_owners(struct claims *claims, struct roots *roots);
void managed_tree_add_steps(struct claims *claims, struct path_tree *path_tree,
                            struct types *types);

/* After the search: moves the bytes of each part of a pool from its chunk to its holder. */
void managed_tree_move_parts(struct ownership *ownership);

#endif
