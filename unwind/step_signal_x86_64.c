/* Signal frames are recognized by their code, so a libc without unwind tables works too. */
#include <stddef.h>
#include <sys/ucontext.h>

#include "base/registers_x86_64.h"
#include "unwind/step.h"

bool step_is_signal_trampoline(const struct memory *memory, uint64_t pc)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const uint8_t trampoline[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    uint8_t code[sizeof trampoline];
    return memory_read(memory, pc, sizeof code, code) && memcmp(code, trampoline, sizeof code) == 0;
}

enum step step_by_signal_context(const struct memory *memory, struct registers *registers)
{
    static const int slots[REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                              REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                              REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    gregset_t saved;
    uint64_t context = registers->values[REGISTER_SP];
    if (!memory_read(memory, context + offsetof(ucontext_t, uc_mcontext.gregs), sizeof saved,
                     saved))
        return STEP_FAILED;
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        registers_set(registers, number, (uint64_t)saved[slots[number]]);
    return STEP_MOVED;
}
