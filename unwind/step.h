/* The ways to get from a frame to its caller. Each changes REGISTERS only if it moves. */
#ifndef UNWIND_STEP_H
#define UNWIND_STEP_H

#include "base/processor.h"
#include "unwind/stack.h"

enum step {
    STEP_MOVED,
    STEP_END,      /* the frame is the thread's first */
    STEP_NO_RULES, /* this way knows nothing of the pc; another may */
    STEP_FAILED,   /* the rules need a register or memory that is not there */
};

/* By libunwind, with the table that .eh_frame_hdr holds. */
struct eh_stepper *eh_stepper_create(const struct memory *memory, pid_t pid);
void eh_stepper_destroy(struct eh_stepper *stepper);
enum step eh_stepper_step(struct eh_stepper *stepper, const struct frame *frame,
                          struct registers *registers);
/* Where the frame's function begins, by the same table; or 0. */
uint64_t eh_stepper_find_function(struct eh_stepper *stepper, const struct frame *frame);

/* By libdw's rules, for .eh_frame without that table and for .debug_frame. */
enum step step_by_rules(const struct frame *frame, struct registers *registers);

/* By following the function's machine code to its return. */
enum step step_by_code(const struct memory *memory, const struct frame *frame,
                       struct registers *registers);

/* The same, where an INTERPRETER may be returned to, which pushes its addresses without a call. */
enum step step_by_code_into(const struct memory *memory, const struct frame *frame,
                            struct range interpreter, struct registers *registers);

/* Works out the frame pointer, which /proc does not give, from the code of the frame's FUNCTION. */
bool step_recover_frame_pointer(const struct memory *memory, const struct frame *frame,
                                uint64_t function, struct registers *registers);

/* What calls main or a thread's function never returns, but has the first function right above. */
enum step step_to_first_function(const struct frame *frame, const module_list *modules,
                                 struct registers *registers);

/* Out of generated code: by its frame pointer, unless its machine code shows that it keeps none. */
enum step step_out_of_jit(const struct memory *memory, const module_list *modules,
                          const struct frame *frame, struct registers *registers);

/* Out of a call that has just gone to where there is no code. */
enum step step_out_of_wild_call(const struct memory *memory, struct registers *registers);

/* Whether ADDRESS can be returned to. *TARGET is where a direct call before it goes, else 0. */
bool step_follows_call(const struct memory *memory, uint64_t address, uint64_t *target);

/* Whether RETURN_ADDRESS is in the code that a program or a thread begins with. */
bool step_is_first_function(const struct module *module, uint64_t return_address);

/* Out of the trampoline that a signal handler returns to. */
bool step_is_signal_trampoline(const struct memory *memory, uint64_t pc);
enum step step_by_signal_context(const struct memory *memory, struct registers *registers);

#endif
