/* JIT code has no unwind tables, but most of it keeps a chain of frame pointers. */
#include "unwind/step.h"

#include "base/registers_x86_64.h"

#define MAX_FRAME_BYTES MIB

static bool follow_pointer(const struct memory *memory, const module_list *modules,
                           const struct frame *frame, struct registers *registers)
{
    uint64_t fp = registers->values[REGISTER_FP], saved[2], target = 0;
    if (!registers_known(registers, REGISTER_FP) || fp % 8 || fp - frame->sp > MAX_FRAME_BYTES ||
        !memory_read(memory, fp, sizeof saved, saved))
        return false;
    /* V8 invents return addresses when it deoptimizes. Accept one if the chain continues. */
    if (!step_follows_call(memory, saved[1], &target) &&
        !(memory->is_executable(memory, saved[1]) && saved[0] - fp - 1 < MAX_FRAME_BYTES &&
          memory->is_executable(memory, memory_word(memory, saved[0] + 8))))
        return false;
    *registers = (struct registers){0};
    registers_set(registers, REGISTER_FP, saved[0]);
    registers_set(registers, REGISTER_PC, saved[1]);
    registers_set(registers, REGISTER_SP, fp + sizeof saved);

    /* If the called function sets up its own frame, the frame pointer belongs to that function. */
    static const uint8_t prologue[] = {0x55, 0x48, 0x89, 0xe5}; /* push %rbp; mov %rsp, %rbp */
    uint8_t code[2 * sizeof prologue];
    return frame->module || !module_at(modules, saved[1]) || !module_at(modules, target) ||
           !memory_read(memory, target, sizeof code, code) ||
           !memmem(code, sizeof code, prologue, sizeof prologue);
}

enum step step_out_of_jit(const struct memory *memory, const module_list *modules,
                          const struct frame *frame, struct registers *registers)
{
    struct registers by_code = *registers, by_pointer = *registers;
    bool returns = step_by_code(memory, frame, &by_code) == STEP_MOVED;
    /* If the code returns with the frame pointer unchanged, that pointer belongs to a caller. */
    if (!(returns && by_code.values[REGISTER_FP] == registers->values[REGISTER_FP]) &&
        follow_pointer(memory, modules, frame, &by_pointer))
        *registers = by_pointer;
    else if (returns)
        *registers = by_code;
    else
        return STEP_NO_RULES;
    return STEP_MOVED;
}
