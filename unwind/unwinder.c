#include "unwind/unwinder.h"

#include "symbols/dynamic.h"
#include "unwind/java.h"
#include "unwind/step.h"

struct unwinder {
    const struct memory *memory;
    module_list *modules;
    const struct hotspot *vm;
    struct eh_stepper *eh;
    const struct processor *processor;
    const struct processor_steps *steps;
    const struct module *v8; /* the module that contains V8, or NULL */
};

struct unwinder *unwinder_create(const struct memory *memory, module_list *modules,
                                 const struct hotspot *vm, pid_t pid)
{
    struct unwinder *unwinder = xmalloc(sizeof *unwinder);
    *unwinder = (struct unwinder){
        memory,           modules, vm, eh_stepper_create(memory, pid), processor_of(memory),
        steps_of(memory), NULL};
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

enum method { BY_TABLE, BY_CODE, BY_JIT, BY_POINTER, ACROSS_GAP };

static enum step step_by_table(struct unwinder *unwinder, const struct frame *frame,
                               struct registers *registers)
{
    enum step step = eh_stepper_step(unwinder->eh, frame, registers);
    return step == STEP_NO_RULES ? step_by_rules(frame, registers) : step;
}

/*
 * The last resort. The frame pointer is a caller's if this function keeps none, and frames are then
 * skipped. A function that has made a call most likely keeps one, unless its code has shown
 * nothing.
 */
static enum step step_by_pointer(struct unwinder *unwinder, const struct frame *frame,
                                 struct registers *registers, enum method *method)
{
    const struct processor *processor = unwinder->processor;
    const struct memory *memory = unwinder->memory;
    struct registers linked = *registers;
    uint64_t code;
    bool lacks_code = !memory_read_word(memory, frame->pc, &code);
    /* The ABI ends the chain with 0. */
    if (lacks_code && frame->is_return && registers_known(registers, processor->frame_pointer) &&
        !registers->values[processor->frame_pointer])
        return STEP_END;
    if (!step_by_frame_pointer(memory, unwinder->modules, frame, registers))
        return STEP_NO_RULES;
    step_return_to(memory, linked.values[processor->return_address], &linked);
    bool is_direct = frame->is_return ? lacks_code
                                      : linked.values[processor->program_counter] ==
                                            registers->values[processor->program_counter];
    *method = is_direct ? BY_POINTER : ACROSS_GAP;
    return STEP_MOVED;
}

static enum step step_in_module(struct unwinder *unwinder, const struct frame *frame,
                                struct registers *registers, enum method *method)
{
    const struct processor_steps *steps = unwinder->steps;
    enum step step = step_by_table(unwinder, frame, registers);
    if (step == STEP_FAILED && !registers_known(registers, unwinder->processor->frame_pointer) &&
        steps->recover_frame_pointer(unwinder->memory, frame,
                                     eh_stepper_find_function(unwinder->eh, frame), registers))
        step = step_by_table(unwinder, frame, registers);
    if (step == STEP_NO_RULES && frame->is_return &&
        steps->is_first_function(frame->module, frame->pc))
        return STEP_END;
    if (step != STEP_NO_RULES && step != STEP_FAILED)
        return step;
    *method = step == STEP_NO_RULES && has_builtins(unwinder, frame->module) ? BY_JIT : BY_CODE;
    if (*method == BY_JIT)
        return step_out_of_jit(unwinder->memory, unwinder->modules, frame, registers);
    enum step other = steps->by_code(unwinder->memory, frame, (struct range){0}, registers);
    if (other == STEP_NO_RULES)
        other = steps->without_return(frame, unwinder->modules, registers);
    if (other == STEP_NO_RULES && steps->has_frame_pointers)
        other = step_by_pointer(unwinder, frame, registers, method);
    return other == STEP_NO_RULES ? step : other;
}

/* Moves REGISTERS to FRAME's caller. Returns false at the end. Sets *CUT if frames are missing. */
static bool advance(struct unwinder *unwinder, const struct frame *frame,
                    struct registers *registers, enum method *method, const char **cut)
{
    enum step step;
    *method = frame->module || frame->is_signal ? BY_TABLE : BY_JIT;
    if (frame->is_signal)
        step = unwinder->steps->by_signal_context(unwinder->memory, registers);
    else if (!frame->is_return && !unwinder->memory->is_executable(unwinder->memory, frame->pc))
        step = unwinder->steps->out_of_wild_call(unwinder->memory, registers);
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
             (registers->values[unwinder->processor->stack_pointer] <
                  frame->sp + frame->is_return ||
              registers->values[unwinder->processor->program_counter] < MIN_PAGE_BYTES))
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
        frame.pc = registers->values[unwinder->processor->program_counter];
        frame.sp = registers->values[unwinder->processor->stack_pointer];
        if (unwinder->vm && hotspot_code_heap_at(unwinder->vm, frame.pc))
            return true;
        frame.is_signal = unwinder->steps->is_signal_trampoline(unwinder->memory, frame.pc);
        frame.is_return = callee && !callee->is_signal && !frame.is_signal &&
                          (method != BY_JIT || step_follows_call(unwinder->memory, frame.pc, NULL));
        frame.registers = *registers;
        frame.inferred = method == BY_CODE || method == BY_POINTER || method == ACROSS_GAP;
        frame.after_gap = method == ACROSS_GAP;
        if (frame.after_gap && !out->cut)
            out->cut = "a frame pointer was followed, which may have skipped a caller";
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
        if (registers_known(&registers, unwinder->processor->program_counter) &&
            registers_known(&registers, unwinder->processor->stack_pointer))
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
