/* Sorts out the few instructions that jump, or that move the stack pointer or a register's value.
 */
#ifndef UNWIND_INSTRUCTION_AARCH64_H
#define UNWIND_INSTRUCTION_AARCH64_H

#include "base/memory.h"

enum operation_kind {
    OPERATION_OTHER,    /* it may write the register `first` */
    OPERATION_CONSTANT, /* first = offset */
    OPERATION_ADD,      /* first = base + offset + factor * second */
    OPERATION_ALIGN,    /* sp = base, rounded down */
    OPERATION_LOAD,     /* first and second from base + offset; then base += change */
    OPERATION_STORE,    /* the reverse */
    OPERATION_CALL,     /* to pc + offset, or through the register `base` */
    OPERATION_JUMP,     /* likewise */
    OPERATION_BRANCH,   /* to pc + offset, on a condition */
    OPERATION_RETURN,
    OPERATION_TRAP,
};

/* Registers have DWARF's numbers. This stands for any but a whole general one, or for none. */
enum { NO_REGISTER = 64 };

struct operation {
    enum operation_kind kind;
    unsigned first, second, base;
    int64_t offset, change, factor;
};

/* An instruction that cannot be read is a trap. */
struct operation operation_at(const struct memory *memory, uint64_t address);

#endif
