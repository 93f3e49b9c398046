/* The frames of a thread, as the unwinder returns them. */
#ifndef UNWIND_STACK_H
#define UNWIND_STACK_H

#include "base/processor.h"
#include "symbols/module.h"

enum { UNWINDER_MAX_FRAMES = 2048 };

struct frame {
    uint64_t pc, sp;
    struct module *module; /* NULL for code in no module, such as a JIT's */
    bool is_return; /* the pc is a return address, so the call is the instruction before it */
    bool is_signal; /* the trampoline between a handler and what it interrupted */
    bool inferred;  /* found by decoding machine code, as there was no unwind table */
    bool after_gap; /* frames are missing between the one before and this one */

    /* Each Java method that is inlined at a pc is a frame of its own. */
    bool is_inlined;
    bool is_carrier;  /* the frames before it are a virtual thread's, which has more in the heap */
    int32_t bytecode; /* its index, or -1 */
    uint64_t method;  /* HotSpot's record of it; 0 for any other frame */
    uint64_t fp;      /* the frame pointer's value, in the JVM's code. It is not saved */

    struct registers registers; /* of a native frame, as far as they are known */
};

struct stack {
    VECTOR(struct frame) frames; /* innermost first */
    const char *cut;             /* why frames are missing; NULL if none is */
};

typedef VECTOR(struct stack) stack_list;

static inline void stack_list_deinit(stack_list *stacks)
{
    VECTOR_EACH (stack, stacks)
        VECTOR_DEINIT(&stack->frames);
    VECTOR_DEINIT(stacks);
}

/* An address inside the frame's instruction. Use it to look up names. */
static inline uint64_t frame_instruction(const struct frame *frame)
{
    return frame->pc - frame->is_return;
}

#endif
