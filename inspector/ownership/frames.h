/* The roots in a thread's frames: its local variables, and the rest of each frame. */
#ifndef INSPECTOR_OWNERSHIP_FRAMES_H
#define INSPECTOR_OWNERSHIP_FRAMES_H

#include "inspector/ownership/graph.h"
#include "symbols/types/debug_info.h"
#include "unwind/stack.h"

/* A part of a frame of the user's own code that may hold memory. */
struct frame_root {
    const char *function;
    const struct debug_local *local; /* NULL unless it is a variable */
    struct range range;              /* on the stack; empty for a value in registers */
    const number_list *words;        /* that value, or NULL */
    struct module *module;
    uint32_t depth; /* 0 for the thread's outermost frame */
};

typedef void frame_root_function(void *context, const struct frame_root *root);

/* LIVE is the part of the thread's stack that is in use. */
void frames_find_roots(const struct graph *graph, const struct stack *stack, struct range live,
                       frame_root_function *take, void *context);

#endif
