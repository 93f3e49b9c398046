#include "unwind/unwinder.h"

#include "base/registers_x86_64.h"
#include "symbols/dynamic.h"
#include "unwind/java.h"
#include "unwind/step.h"

struct unwinder {
    const struct memory *memory;
    module_list *modules;
    const struct hotspot *vm;
    struct eh_stepper *eh;
    const struct module *v8; /* the module that contains V8, or NULL */
};

struct unwinder *unwinder_create(const struct memory *memory, module_list *modules,
                                 const struct hotspot *vm, pid_t pid)
{
    struct unwinder *unwinder = xmalloc(sizeof *unwinder);
    *unwinder = (struct unwinder){memory, modules, vm, eh_stepper_create(memory, pid), NULL};
    VECTOR_EACH (module, modules)
        if (dynamic_export(module, "_ZN2v82V810GetVersionEv"))
            unwinder->v8 = module;
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (unwinder)
        eh_stepper_destroy(unwinder->eh);
    free(unwinder);
}

/*
 * V8's builtins are generated like JIT code, and are linked in without unwind tables. V8 may map
 * them a second time, without the rest of the file.
 */
static bool has_builtins(const struct unwinder *unwinder, const struct module *module)
{
    return unwinder->v8 && strcmp(module->path, unwinder->v8->path) == 0;
}

enum method { BY_TABLE, BY_CODE, BY_JIT };

static enum step step_in_module(struct unwinder *unwinder, const struct frame *frame,
                                struct registers *registers, enum method *method)
{
    enum step step = eh_stepper_step(unwinder->eh, frame, registers);
    if (step == STEP_FAILED && !registers_known(registers, REGISTER_FP) &&
        step_recover_frame_pointer(unwinder->memory, frame,
                                   eh_stepper_find_function(unwinder->eh, frame), registers))
        step = eh_stepper_step(unwinder->eh, frame, registers);
    if (step == STEP_NO_RULES)
        step = step_by_rules(frame, registers);
    if (step == STEP_NO_RULES && frame->is_return &&
        step_is_first_function(frame->module, frame->pc))
        return STEP_END;
    if (step != STEP_NO_RULES && step != STEP_FAILED)
        return step;
    *method = step == STEP_NO_RULES && has_builtins(unwinder, frame->module) ? BY_JIT : BY_CODE;
    if (*method == BY_JIT)
        return step_out_of_jit(unwinder->memory, unwinder->modules, frame, registers);
    return step_by_code(unwinder->memory, frame, registers) == STEP_MOVED ||
                   step_to_first_function(frame, unwinder->modules, registers) == STEP_MOVED
               ? STEP_MOVED
               : step;
}

/* Moves REGISTERS to FRAME's caller. Returns false at the end. Sets *CUT if frames are missing. */
static bool advance(struct unwinder *unwinder, const struct frame *frame,
                    struct registers *registers, enum method *method, const char **cut)
{
    enum step step;
    *method = frame->module || frame->is_signal ? BY_TABLE : BY_JIT;
    if (frame->is_signal)
        step = step_by_signal_context(unwinder->memory, registers);
    else if (!frame->is_return && !unwinder->memory->is_executable(unwinder->memory, frame->pc))
        step = step_out_of_wild_call(unwinder->memory, registers);
    else if (frame->module)
        step = step_in_module(unwinder, frame, registers, method);
    else
        step = step_out_of_jit(unwinder->memory, unwinder->modules, frame, registers);

    if (step == STEP_NO_RULES)
        *cut = frame->module ? "no unwind table covers this address"
                             : "this code is outside every module and has no frame pointer";
    else if (step == STEP_FAILED)
        *cut = "the next frame needs a register or memory that is not in the snapshot";
    else if (step == STEP_MOVED && !frame->is_signal &&
             (registers->values[REGISTER_SP] < frame->sp + frame->is_return ||
              registers->values[REGISTER_PC] < MIN_PAGE_BYTES))
        *cut = "the stack holds no valid return address here";
    return step == STEP_MOVED && !*cut;
}

/* Appends native frames. Returns true on reaching HotSpot's code, or false if the walk ends. */
static bool walk_native(struct unwinder *unwinder, struct registers *registers, struct stack *out,
                        const char **cut)
{
    struct frame frame = {0};
    enum method method = BY_TABLE;
    do {
        const struct frame *callee = VECTOR_LAST(&out->frames);
        frame.pc = registers->values[REGISTER_PC];
        frame.sp = registers->values[REGISTER_SP];
        if (unwinder->vm && hotspot_code_heap_at(unwinder->vm, frame.pc))
            return true;
        frame.is_signal = step_is_signal_trampoline(unwinder->memory, frame.pc);
        frame.is_return = callee && !callee->is_signal && !frame.is_signal &&
                          (method != BY_JIT || step_follows_call(unwinder->memory, frame.pc, NULL));
        frame.registers = *registers;
        frame.inferred = method == BY_CODE;
        frame.module = module_at(unwinder->modules, frame_instruction(&frame));
        VECTOR_PUSH(&out->frames, frame);
    } while (out->frames.count <= UNWINDER_MAX_FRAMES &&
             advance(unwinder, VECTOR_LAST(&out->frames), registers, &method, cut));
    return false;
}

void unwinder_walk(struct unwinder *unwinder, const struct registers *start, uint64_t java_thread,
                   struct stack *out)
{
    struct java_walk java = java_walk_begin(unwinder->vm, java_thread, out);
    struct registers registers = *start;
    for (bool goes_on = true; goes_on;) {
        const char *cut = NULL;
        bool arrived = false;
        if (registers_known(&registers, REGISTER_PC) && registers_known(&registers, REGISTER_SP))
            arrived = walk_native(unwinder, &registers, out, &cut);
        else
            cut = "the thread was not stopped, so its registers are unknown";
        if (arrived)
            goes_on = java_walk_from(&java, &registers);
        else
            goes_on = java_walk_across_gap(&java, &registers);
        out->cut = cut && (!out->cut || out->cut == java_cut_at_barrier) ? cut : out->cut;
    }
    unwinder_limit(out);
}

void unwinder_limit(struct stack *out)
{
    if (out->frames.count > UNWINDER_MAX_FRAMES) {
        out->frames.count = UNWINDER_MAX_FRAMES;
        out->cut = "the stack is deeper than the limit of 2,048 frames";
    }
}
