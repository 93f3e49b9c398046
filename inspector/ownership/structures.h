/* Tells structures from arrays, and their fields from each other, where there are no types. */
#ifndef INSPECTOR_OWNERSHIP_STRUCTURES_H
#define INSPECTOR_OWNERSHIP_STRUCTURES_H

#include "inspector/ownership/graph.h"

/*
 * Whether a variable or a block looks like a structure with several pointers. Its pointers' offsets
 * do not repeat with any stride, and if it has many pointers, it has numbers among them.
 */
bool structures_has_fields(const struct graph *graph, struct range object);

#endif
