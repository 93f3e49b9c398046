#include "unwind/unwinder.h"

#include "unwind/step.h"

struct unwinder {
    const struct memory *memory;
    module_list *modules;
    struct eh_stepper *eh;
};

struct unwinder *unwinder_create(const struct memory *memory, module_list *modules, pid_t pid)
{
    struct unwinder *unwinder = xmalloc(sizeof *unwinder);
    *unwinder = (struct unwinder){memory, modules, eh_stepper_create(memory, pid)};
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (unwinder)
        eh_stepper_destroy(unwinder->eh);
    free(unwinder);
}

static enum step step_in_module(struct unwinder *unwinder, const struct frame *frame,
                                struct registers *registers, bool *inferred)
{
    enum step step = eh_stepper_step(unwinder->eh, frame, registers);
    if (step == STEP_NO_RULES)
        step = step_by_rules(frame, registers);
    if (step == STEP_NO_RULES && frame->is_return &&
        step_is_first_function(frame->module, frame->pc))
        return STEP_END;
    if (step == STEP_NO_RULES || step == STEP_FAILED) {
        *inferred = step_by_code(frame, unwinder->modules, registers) == STEP_MOVED;
        return *inferred ? STEP_MOVED : step;
    }
    return step;
}

/* Moves REGISTERS to the caller of FRAME. Returns false at the end, with *CUT set if it is early.
 */
static bool advance(struct unwinder *unwinder, const struct frame *frame,
                    struct registers *registers, bool *inferred, const char **cut)
{
    enum step step = STEP_NO_RULES;
    *inferred = false;
    if (frame->is_signal)
        step = step_by_signal_context(unwinder->memory, registers);
    else if (!frame->is_return && !unwinder->memory->is_executable(unwinder->memory, frame->pc))
        step = step_out_of_wild_call(unwinder->memory, unwinder->modules, registers);
    else if (frame->module)
        step = step_in_module(unwinder, frame, registers, inferred);

    if (step == STEP_NO_RULES)
        *cut = frame->module ? "no unwind table covers this address"
                             : "this code is in no module; a JIT may have made it";
    else if (step == STEP_FAILED)
        *cut = "the next frame needs a register or memory that the snapshot lacks";
    else if (step == STEP_MOVED && !frame->is_signal &&
             (registers->values[REGISTER_SP] < frame->sp + frame->is_return ||
              registers->values[REGISTER_PC] < PAGE_BYTES))
        *cut = "the stack holds no valid return address here";
    return step == STEP_MOVED && !*cut;
}

void unwinder_walk(struct unwinder *unwinder, const struct registers *start, struct stack *out)
{
    out->frames.count = 0;
    out->cut = NULL;
    if (!registers_known(start, REGISTER_PC) || !registers_known(start, REGISTER_SP)) {
        out->cut = "the thread was running, and was not stopped";
        return;
    }
    struct registers registers = *start;
    struct frame frame = {0};
    do {
        if (out->frames.count == UNWINDER_MAX_FRAMES) {
            out->cut = "the stack is deeper than the limit of 1,024 frames";
            return;
        }
        const struct frame *callee = VECTOR_LAST(&out->frames);
        frame.pc = registers.values[REGISTER_PC];
        frame.sp = registers.values[REGISTER_SP];
        frame.is_signal = step_is_signal_trampoline(unwinder->memory, frame.pc);
        frame.is_return = callee && !callee->is_signal && !frame.is_signal;
        frame.module = module_at(unwinder->modules, frame_instruction(&frame));
        VECTOR_PUSH(&out->frames, frame);
    } while (advance(unwinder, VECTOR_LAST(&out->frames), &registers, &frame.inferred, &out->cut));
}
