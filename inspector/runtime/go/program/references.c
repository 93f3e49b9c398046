#include "inspector/runtime/go/program/references.h"

#define LONGEST_FUNCTION (4 * MIB)

static uint32_t load_half(const uint8_t *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static void add(const struct go_function *function, struct go_reference reference,
                go_reference_list *out)
{
    if (range_contains(function->module->module->range, reference.target))
        VECTOR_PUSH(out, reference);
}

/* This decodes no lengths. It matches the few forms that the compiler uses for whole words:
 * LEAQ, MOVQ and CMPQ with an operand that is relative to the instruction pointer. */
static void find_x86_64(const struct go_function *function, const uint8_t *code, uint64_t size,
                        go_reference_list *out)
{
    enum { LEA = 0x8d, LOAD = 0x8b, STORE = 0x89, COMPARE = 0x83, LENGTH = 7 };
    for (uint64_t at = 0; at + LENGTH <= size; at++) {
        uint8_t operation = code[at + 1];
        if ((code[at + 2] & 0xc7) != 0x05 || (code[at] & 0xfb) != 0x48 ||
            (operation != LEA && operation != LOAD && operation != STORE && operation != COMPARE))
            continue;
        uint64_t pc = function->code.start + at, next = pc + LENGTH + (operation == COMPARE);
        add(function,
            (struct go_reference){pc, next + (uint64_t)(int32_t)load_half(code + at + 3),
                                  operation == LEA     ? GO_TAKES_ADDRESS
                                  : operation == STORE ? GO_WRITES
                                                       : GO_READS},
            out);
    }
}

/* By whether it is a load or a store of a whole word. */
static enum go_access access_of(uint32_t instruction)
{
    return instruction >> 23 != 0x1f2 ? GO_TAKES_ADDRESS
           : instruction >> 22 & 1    ? GO_READS
                                      : GO_WRITES;
}

/* ADRP gives the page, and the next instruction adds the offset, or loads or stores with it.
 * Go 1.19 always adds it, and then loads or stores with a third instruction. */
static void find_aarch64(const struct go_function *function, const uint8_t *code, uint64_t size,
                         go_reference_list *out)
{
    enum { SCRATCH = 27 }; /* the assembler's own register */
    for (uint64_t at = 0; at + 8 <= size; at += 4) {
        uint32_t first = load_half(code + at), second = load_half(code + at + 4);
        if ((first & 0x9f000000) != 0x90000000 || (second >> 5 & 31) != (first & 31))
            continue;
        uint64_t pc = function->code.start + at, offset = second >> 10 & 0xfff;
        uint64_t pages = (first >> 5 & 0x7ffff) << 2 | (first >> 29 & 3);
        uint64_t page = align_down(pc, 4096) + (((pages ^ 1 << 20) - (1 << 20)) << 12);
        uint32_t third = at + 12 <= size ? load_half(code + at + 8) : 0;
        bool is_used_at_once = (second & 31) == SCRATCH && (third >> 5 & 0x1ffff) == SCRATCH;
        if (second >> 22 == 0x244)
            add(function,
                (struct go_reference){pc, page + offset,
                                      is_used_at_once ? access_of(third) : GO_TAKES_ADDRESS},
                out);
        else if (access_of(second) != GO_TAKES_ADDRESS)
            add(function, (struct go_reference){pc, page + 8 * offset, access_of(second)}, out);
    }
}

void go_references_find(struct go_program *program, const struct go_function *function,
                        go_reference_list *out)
{
    uint64_t size = MIN(range_size(function->code), LONGEST_FUNCTION);
    AUTO_FREE uint8_t *code = xmalloc(size);
    out->count = 0;
    if (memory_read(&program->reader.snapshot->memory, function->code.start, size, code))
        (program->has_link_register ? find_aarch64 : find_x86_64)(function, code, size, out);
}
