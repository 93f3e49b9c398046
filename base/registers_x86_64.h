/* The general registers, numbered as DWARF and libunwind number them. */
#ifndef BASE_REGISTERS_X86_64_H
#define BASE_REGISTERS_X86_64_H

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
};

/* The registers whose values are still valid in a caller's frame. */
#define REGISTERS_PRESERVED                                                              \
    (1U << REGISTER_RBX | 1U << REGISTER_FP | 1U << REGISTER_SP | 0xfU << REGISTER_R12 | \
     1U << REGISTER_PC)

/* A function may keep live data this far below the stack pointer. */
#define RED_ZONE_BYTES 128

#endif
