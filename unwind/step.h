/* The methods of stepping from a frame to its caller. Each changes REGISTERS only on success. */
#ifndef UNWIND_STEP_H
#define UNWIND_STEP_H

#include "base/processor.h"
#include "unwind/stack.h"

enum step {
    STEP_MOVED,
    STEP_END,      /* this is the thread's outermost frame */
    STEP_NO_RULES, /* this method knows nothing about the pc; another method may */
    STEP_FAILED,   /* the rules need a register or memory that is not available */
};

/* Steps with libunwind, using the table in .eh_frame_hdr. */
struct eh_stepper *eh_stepper_create(const struct memory *memory, pid_t pid);
void eh_stepper_destroy(struct eh_stepper *stepper);
enum step eh_stepper_step(struct eh_stepper *stepper, const struct frame *frame,
                          struct registers *registers);
/* The start of the frame's function according to the same table, or 0. */
uint64_t eh_stepper_find_function(struct eh_stepper *stepper, const struct frame *frame);

/* Steps with libdw's rules. This handles .eh_frame without that table, and .debug_frame. */
enum step step_by_rules(const struct frame *frame, struct registers *registers);

/* Steps by following the function's machine code to its return. */
enum step step_by_code(const struct memory *memory, const struct frame *frame,
                       struct registers *registers);

/* Also accepts a return into INTERPRETER, which pushes return addresses without a call. */
enum step step_by_code_into(const struct memory *memory, const struct frame *frame,
                            struct range interpreter, struct registers *registers);

/* /proc does not give the frame pointer. This computes it from the code of FUNCTION. */
bool step_recover_frame_pointer(const struct memory *memory, const struct frame *frame,
                                uint64_t function, struct registers *registers);

/* The caller of main or of a thread's function never returns. Its own caller is just above it. */
enum step step_to_first_function(const struct frame *frame, const module_list *modules,
                                 struct registers *registers);

/* Steps out of JIT code by its frame pointer, unless its machine code shows that it has none. */
enum step step_out_of_jit(const struct memory *memory, const module_list *modules,
                          const struct frame *frame, struct registers *registers);

/* Steps out of a call that has just jumped to an address with no code. */
enum step step_out_of_wild_call(const struct memory *memory, struct registers *registers);

/* Whether ADDRESS is a return address. After a direct call, sets *TARGET if it is given. */
bool step_follows_call(const struct memory *memory, uint64_t address, uint64_t *target);

/* Whether RETURN_ADDRESS is in the code that a program or a thread begins with. */
bool step_is_first_function(const struct module *module, uint64_t return_address);

/* Steps out of the trampoline that a signal handler returns to. */
bool step_is_signal_trampoline(const struct memory *memory, uint64_t pc);
enum step step_by_signal_context(const struct memory *memory, struct registers *registers);

#endif
