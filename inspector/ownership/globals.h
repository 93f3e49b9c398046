/* The roots among a module's globals: one for each symbol, and one for each cluster of the rest. */
#ifndef INSPECTOR_OWNERSHIP_GLOBALS_H
#define INSPECTOR_OWNERSHIP_GLOBALS_H

#include "inspector/ownership/graph.h"
#include "inspector/ownership/identity.h"

/* The identity is valid only during the call. */
typedef void global_function(void *context, struct identity identity, struct range range);

/* Calls TAKE for each global of MODULE that points at a node. */
void globals_find(const struct graph *graph, struct module *module, global_function *take,
                  void *context);

#endif
