/* The order in which ownership is worked out. */
#ifndef INSPECTOR_OWNERSHIP_BUILD_H
#define INSPECTOR_OWNERSHIP_BUILD_H

#include "inspector/ownership/ownership.h"
#include "inspector/runtime/runtimes.h"

struct ownership_request {
    const struct known_blocks *known;
    const struct heap *blocks;
    const struct runtimes *runtimes;
    struct types *types;
    doubt_list *doubts;
    const stack_list *stacks; /* by thread; may be empty */
    bool is_only_loss;        /* the owners and paths of held nodes are not needed */
};

struct error *ownership_create(const struct ownership_request *request, struct ownership **out);
void ownership_destroy(struct ownership *ownership);

#endif
