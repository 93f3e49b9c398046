/* Follows the paths through a function's machine code, and tracks a few registers along each. */
#ifndef UNWIND_CODE_PATH_H
#define UNWIND_CODE_PATH_H

#include "base/processor.h"

enum { CODE_PATH_MAX_STORES = 16 };

struct code_path {
    struct registers registers;
    struct {
        uint64_t address, value;
        bool known;
    } stores[CODE_PATH_MAX_STORES]; /* slots written along the path, which memory does not show */
    size_t store_count;
    bool has_called;
};

enum flow { FLOW_NEXT, FLOW_BRANCH, FLOW_JUMP, FLOW_DEAD_END, FLOW_FOUND };

/* Runs the instruction at the path's pc, and moves the pc past it. A branch or a jump sets *TARGET.
 */
typedef enum flow code_follower(struct code_path *path, uint64_t *target, void *context);

/* Follows every path from *PATH until one has FLOW_FOUND. Sets *PATH to that one. */
bool code_path_explore(struct code_path *path, unsigned program_counter, code_follower *follow,
                       void *context);

void code_path_store(struct code_path *path, unsigned number, uint64_t address);
void code_path_load(struct code_path *path, const struct memory *memory, unsigned number,
                    uint64_t address);

#endif
