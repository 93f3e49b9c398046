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

/*
 * Steps with libunwind, using the table in .eh_frame_hdr. Where libunwind cannot read the target,
 * the stepper is NULL and knows no rules.
 */
struct eh_stepper *eh_stepper_create(const struct memory *memory, pid_t pid);
void eh_stepper_destroy(struct eh_stepper *stepper);
enum step eh_stepper_step(struct eh_stepper *stepper, const struct frame *frame,
                          struct registers *registers);
/* The start of the frame's function according to the same table, or 0. */
uint64_t eh_stepper_find_function(struct eh_stepper *stepper, const struct frame *frame);

/* Steps with libdw's rules. This handles .eh_frame without that table, and .debug_frame. */
enum step step_by_rules(const struct frame *frame, struct registers *registers);

/* REGISTERS are FRAME's, with a lower bound for the sp. Sets it by the rules and the frame pointer.
 */
void step_rules_correct_sp(const struct frame *frame, struct registers *registers);

/* Steps out of JIT code by its frame pointer, unless its machine code shows that it has none. */
enum step step_out_of_jit(const struct memory *memory, const module_list *modules,
                          const struct frame *frame, struct registers *registers);

/* Steps by the saved frame pointer and return address that the frame pointer points at. */
bool step_by_frame_pointer(const struct memory *memory, const module_list *modules,
                           const struct frame *frame, struct registers *registers);

/* The steps that depend on one processor's instructions. */
struct processor_steps {
    /* Follows the function's machine code to its return. It also accepts a return into INTERPRETER,
     * which makes return addresses without a call. */
    enum step (*by_code)(const struct memory *memory, const struct frame *frame,
                         struct range interpreter, struct registers *registers);

    /* Steps out of a function that never returns, such as the caller of main. */
    enum step (*without_return)(const struct frame *frame, const module_list *modules,
                                struct registers *registers);

    /* Steps out of a call that has just jumped to an address with no code. */
    enum step (*out_of_wild_call)(const struct memory *memory, struct registers *registers);

    /* /proc does not give the frame pointer. This finds it. FUNCTION is 0 if it is not known. */
    bool (*recover_frame_pointer)(const struct memory *memory, const struct frame *frame,
                                  uint64_t function, struct registers *registers);
    bool has_frame_pointers; /* compilers keep them by default */

    /* Whether ADDRESS is a return address. After a direct call, sets *TARGET if it is given. */
    bool (*follows_call)(const struct memory *memory, uint64_t address, uint64_t *target);

    /* Whether the function that begins at ADDRESS sets the frame pointer. */
    bool (*sets_frame_pointer)(const struct memory *memory, uint64_t address);

    /* Whether RETURN_ADDRESS is in the code that a program or a thread begins with. */
    bool (*is_first_function)(const struct module *module, uint64_t return_address);

    /* The trampoline that a signal handler returns to is recognized by its code, so that a C
     * library without unwind tables works too. */
    bool (*is_signal_trampoline)(const struct memory *memory, uint64_t pc);
    enum step (*by_signal_context)(const struct memory *memory, struct registers *registers);
};

extern const struct processor_steps steps_x86_64, steps_aarch64;

static inline const struct processor_steps *steps_of(const struct memory *memory)
{
    return memory_elf_machine(memory) == EM_AARCH64 ? &steps_aarch64 : &steps_x86_64;
}

static inline bool step_follows_call(const struct memory *memory, uint64_t address,
                                     uint64_t *target)
{
    return steps_of(memory)->follows_call(memory, address, target);
}

/* Sets the pc to a saved return address. */
static inline void step_return_to(const struct memory *memory, uint64_t saved,
                                  struct registers *registers)
{
    registers_set(registers, processor_of(memory)->program_counter,
                  processor_return_address(memory, saved));
}

#endif
