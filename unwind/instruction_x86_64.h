/* Splits machine code into instructions, far enough to follow jumps and the stack pointer. */
#ifndef UNWIND_INSTRUCTION_X86_64_H
#define UNWIND_INSTRUCTION_X86_64_H

#include "base/memory.h"

enum {
    OPCODE_TWO_BYTE = 0x100, /* added to the byte after 0x0f */
    OPCODE_OTHER = 0x200,    /* vector instructions and the three-byte maps */
    OPERAND_NONE = -1,
};

/* Registers have the processor's numbers here, not DWARF's. */
struct instruction {
    unsigned length, opcode;
    int reg;  /* from ModRM's middle field, or from the opcode's low bits if it has no ModRM */
    int rm;   /* ModRM's register operand, or OPERAND_NONE if that is memory */
    int base; /* of a memory operand without an index, else OPERAND_NONE */
    bool rip_relative;
    int64_t displacement, immediate;
};

/* Returns false for bytes that cannot be read or are no instruction. */
bool instruction_decode(const struct memory *memory, uint64_t address, struct instruction *out);

#endif
