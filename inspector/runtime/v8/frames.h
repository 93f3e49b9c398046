/* Tells which frames of an unwound stack are JavaScript's, and names them. */
#ifndef INSPECTOR_RUNTIME_V8_FRAMES_H
#define INSPECTOR_RUNTIME_V8_FRAMES_H

#include "inspector/runtime/v8/vm.h"

struct v8_frame {
    struct range slots; /* its variables, up to the frame pointer */
    uint64_t shared;    /* the function */
    uint64_t code;      /* 0 if it is interpreted */
    uint64_t bytecode;  /* 0 if it is optimised */
};

/* Returns false unless the frame with this index is a JavaScript function's. */
bool v8_frame_at(struct v8 *vm, const struct stack *stack, size_t index, struct v8_frame *out);

/* These are the runtime's functions. A frame's `method` is its SharedFunctionInfo, and its
 * `bytecode` is its position in the script. */
void v8_complete_stack(const struct runtime_instance *instance, size_t index, struct stack *stack);
struct runtime_frame v8_name_frame(const struct runtime_instance *instance,
                                   const struct frame *frame);
char *v8_name_code(const struct runtime_instance *instance, uint64_t pc);

#endif
