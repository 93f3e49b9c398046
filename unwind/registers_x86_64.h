/* The general registers, numbered as DWARF and libunwind number them. */
#ifndef UNWIND_REGISTERS_X86_64_H
#define UNWIND_REGISTERS_X86_64_H

#include <stdbool.h>
#include <stdint.h>

enum {
    REGISTER_RAX,
    REGISTER_RDX,
    REGISTER_RCX,
    REGISTER_RBX,
    REGISTER_RSI,
    REGISTER_RDI,
    REGISTER_FP,
    REGISTER_SP,
    REGISTER_R8,
    REGISTER_R9,
    REGISTER_R10,
    REGISTER_R11,
    REGISTER_R12,
    REGISTER_R13,
    REGISTER_R14,
    REGISTER_R15,
    REGISTER_PC,
    REGISTER_COUNT,
    REGISTER_FIRST_ARGUMENT = REGISTER_RDI,
};

#define REGISTER_NAMES                                                                       \
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", \
        "r13", "r14", "r15", "rip"

/* Those that have a meaning in a caller's frame. */
#define REGISTERS_PRESERVED                                                              \
    (1U << REGISTER_RBX | 1U << REGISTER_FP | 1U << REGISTER_SP | 0xfU << REGISTER_R12 | \
     1U << REGISTER_PC)

/* A function may keep live data this far below the stack pointer. */
#define RED_ZONE_BYTES 128

struct registers {
    uint64_t values[REGISTER_COUNT];
    uint32_t known; /* one bit each */
};

static inline bool registers_known(const struct registers *registers, unsigned number)
{
    return number < REGISTER_COUNT && (registers->known >> number) & 1;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= 1U << number;
}

static inline void registers_forget(struct registers *registers, unsigned number)
{
    registers->values[number] = 0;
    registers->known &= ~(1U << number);
}

#endif
