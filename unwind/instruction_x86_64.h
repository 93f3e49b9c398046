/* Decodes just enough of each instruction to follow jumps and track the stack pointer. */
#ifndef UNWIND_INSTRUCTION_X86_64_H
#define UNWIND_INSTRUCTION_X86_64_H

#include "base/memory.h"

enum {
    OPCODE_TWO_BYTE = 0x100, /* added to the byte after 0x0f */
    OPCODE_OTHER = 0x200,    /* vector instructions and the three-byte maps */
    OPERAND_NONE = -1,
};

/* Registers have the processor's numbers here, not DWARF's. */
enum { MACHINE_SP = 4, MACHINE_FP = 5 };

struct instruction {
    unsigned length, opcode;
    int reg;  /* from ModRM's middle field, or from the opcode's low bits if it has no ModRM */
    int rm;   /* ModRM's register operand, or OPERAND_NONE if that is memory */
    int base; /* the base register of a memory operand without an index, or OPERAND_NONE */
    bool rip_relative;
    int64_t displacement, immediate;
};

/* Returns false if the bytes are unreadable or are not a valid instruction. */
bool instruction_decode(const struct memory *memory, uint64_t address, struct instruction *out);

#endif
