/* JIT code has no unwind tables, but most of it keeps a chain of frame pointers. */
#include "unwind/step.h"

#define MAX_FRAME_BYTES MIB

static uint64_t return_at(const struct memory *memory, uint64_t address)
{
    return processor_return_address(memory, memory_word(memory, address));
}

bool step_by_frame_pointer(const struct memory *memory, const module_list *modules,
                           const struct frame *frame, struct registers *registers)
{
    const struct processor *processor = processor_of(memory);
    uint64_t fp = registers->values[processor->frame_pointer], next, target = 0;
    if (!registers_known(registers, processor->frame_pointer) || fp % 8 ||
        fp - frame->sp > MAX_FRAME_BYTES || !memory_read_word(memory, fp, &next))
        return false;
    uint64_t pc = return_at(memory, fp + 8);
    /* V8 invents return addresses when it deoptimizes. Accept one if the chain continues. */
    if (!step_follows_call(memory, pc, &target) &&
        !(memory->is_executable(memory, pc) && next - fp - 1 < MAX_FRAME_BYTES &&
          memory->is_executable(memory, return_at(memory, next + 8))))
        return false;
    /* If the called function sets up its own frame, the frame pointer belongs to that function. */
    struct module *module = module_at(modules, pc - 1);
    if (!frame->module && module && module_at(modules, target) &&
        steps_of(memory)->sets_frame_pointer(memory, target))
        return false;
    *registers = (struct registers){0};
    registers_set(registers, processor->frame_pointer, next);
    registers_set(registers, processor->program_counter, pc);
    registers_set(registers, processor->stack_pointer, fp + 16);
    /* A call that pushes nothing leaves it to the function where in its frame those words are. */
    if (module && processor_has_link_register(processor))
        step_rules_correct_sp(&(struct frame){pc, fp + 16, module, .is_return = true}, registers);
    return true;
}

enum step step_out_of_jit(const struct memory *memory, const module_list *modules,
                          const struct frame *frame, struct registers *registers)
{
    unsigned fp = processor_of(memory)->frame_pointer;
    struct registers by_code = *registers;
    bool returns =
        steps_of(memory)->by_code(memory, frame, (struct range){0}, &by_code) == STEP_MOVED;
    /* If the code returns with the frame pointer unchanged, that pointer belongs to a caller. */
    if (!(returns && by_code.values[fp] == registers->values[fp]) &&
        step_by_frame_pointer(memory, modules, frame, registers))
        return STEP_MOVED;
    if (!returns)
        return STEP_NO_RULES;
    *registers = by_code;
    return STEP_MOVED;
}
