/* The general registers, numbered as DWARF numbers them. The kernel stores them in this order. */
#ifndef BASE_REGISTERS_AARCH64_H
#define BASE_REGISTERS_AARCH64_H

#include <stdint.h>

enum {
    REGISTER_X0,
    REGISTER_X1,
    REGISTER_X8 = 8,   /* the number of a system call */
    REGISTER_X19 = 19, /* the first that keeps its value across a call */
    REGISTER_FP = 29,
    REGISTER_LR,
    REGISTER_SP,
    REGISTER_PC,
    REGISTER_COUNT,
};

/* The registers whose values are still valid in a caller's frame: x19 to x29, sp and pc. */
#define REGISTERS_PRESERVED \
    (UINT64_C(0x7ff) << REGISTER_X19 | UINT64_C(1) << REGISTER_SP | UINT64_C(1) << REGISTER_PC)

/* No function keeps data below the stack pointer. */
#define RED_ZONE_BYTES 0

#define INSTRUCTION_SVC UINT32_C(0xd4000001)

#endif
