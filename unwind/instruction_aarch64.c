#include "unwind/instruction_aarch64.h"

/* The number 31 is the stack pointer in some fields, and the zero register in the others. */
enum { SP_OR_ZERO = 31 };

static unsigned field(uint32_t code, unsigned first, unsigned width)
{
    return code >> first & ((1U << width) - 1);
}

static int64_t signed_field(uint32_t code, unsigned first, unsigned width)
{
    int64_t sign = INT64_C(1) << (width - 1);
    return (field(code, first, width) ^ sign) - sign;
}

static unsigned data_register(uint32_t code, unsigned first)
{
    return field(code, first, 5) == SP_OR_ZERO ? NO_REGISTER : field(code, first, 5);
}

static bool decode_jump(uint32_t code, struct operation *out)
{
    if ((code & 0x7c000000) == 0x14000000) { /* b, bl */
        out->kind = code >> 31 ? OPERATION_CALL : OPERATION_JUMP;
        out->offset = 4 * signed_field(code, 0, 26);
    } else if ((code & 0xff000000) == 0x54000000 ||
               (code & 0x7e000000) == 0x34000000) { /* b.cond, cbz */
        out->kind = OPERATION_BRANCH;
        out->offset = 4 * signed_field(code, 5, 19);
    } else if ((code & 0x7e000000) == 0x36000000) { /* tbz */
        out->kind = OPERATION_BRANCH;
        out->offset = 4 * signed_field(code, 5, 14);
    } else if ((code & 0xfe9f0000) == 0xd61f0000) { /* br, blr, ret, also with authentication */
        unsigned form = field(code, 21, 2);
        out->kind = form == 0 ? OPERATION_JUMP : form == 1 ? OPERATION_CALL : OPERATION_RETURN;
        out->base = form == 2 && field(code, 11, 1) ? 30 : field(code, 5, 5);
    } else if (code >> 16 == 0 || (code >> 24 == 0xd4 && field(code, 21, 3))) { /* udf, brk, hlt */
        out->kind = OPERATION_TRAP;
    }
    return out->kind != OPERATION_OTHER;
}

/* ldp, stp, ldr and str with a constant offset. */
static bool decode_transfer(uint32_t code, struct operation *out)
{
    enum { POST_INDEX = 1, PRE_INDEX = 3 };
    bool is_vector = field(code, 26, 1), is_pair = (code & 0x3a000000) == 0x28000000;
    unsigned size = field(code, 30, 2), mode = 0;
    int64_t offset;
    if (is_pair) {
        mode = field(code, 23, 2);
        offset = signed_field(code, 15, 7) * (is_vector ? 4 << size : size == 2 ? 8 : 4);
    } else if ((code & 0x3b200000) == 0x38000000) {
        mode = field(code, 10, 2);
        offset = signed_field(code, 12, 9);
    } else if ((code & 0xff800000) == 0xf9000000) {
        offset = INT64_C(8) * field(code, 10, 12);
    } else {
        return false;
    }
    bool is_whole = !is_vector && (is_pair ? size == 2 : size == 3 && !field(code, 23, 1));
    if (!is_whole && mode != POST_INDEX && mode != PRE_INDEX)
        return false;
    *out = (struct operation){field(code, 22, 1) ? OPERATION_LOAD : OPERATION_STORE,
                              is_whole ? data_register(code, 0) : NO_REGISTER,
                              is_whole && is_pair ? data_register(code, 10) : NO_REGISTER,
                              field(code, 5, 5),
                              mode == POST_INDEX ? 0 : offset,
                              .change = mode == POST_INDEX || mode == PRE_INDEX ? offset : 0};
    return true;
}

static void decode_arithmetic(uint32_t code, struct operation *out)
{
    unsigned first = field(code, 0, 5), base = field(code, 5, 5);
    int64_t sign = field(code, 30, 1) ? -1 : 1;
    if ((code & 0xbf800000) == 0x91000000) /* add and sub with a constant; mov to or from sp */
        *out =
            (struct operation){OPERATION_ADD, first, NO_REGISTER, base,
                               .offset = sign * (field(code, 10, 12) << 12 * field(code, 22, 1))};
    else if ((code & 0xbfe0e000) == 0x8b206000) /* add and sub with a shifted register */
        *out = (struct operation){OPERATION_ADD, first, data_register(code, 16), base,
                                  .factor = sign * (1 << field(code, 10, 3))};
    else if ((code & 0x7fc00000) == 0x52800000 && first != SP_OR_ZERO) /* movz */
        *out = (struct operation){OPERATION_CONSTANT, first, NO_REGISTER, NO_REGISTER,
                                  .offset = (int64_t)field(code, 5, 16) << 16 * field(code, 21, 1)};
    else if (first == SP_OR_ZERO && (code & 0xff800000) == 0x92000000) /* and */
        *out = (struct operation){OPERATION_ALIGN, first, NO_REGISTER, .base = base};
    else if ((code & 0xffa0f800) == 0x04205000 || (code & 0xbfe00000) == 0x8b200000)
        out->first = first; /* addvl, and the other forms of add that can write sp */
    else
        out->first = data_register(code, 0);
}

struct operation operation_at(const struct memory *memory, uint64_t address)
{
    struct operation operation = {OPERATION_OTHER, NO_REGISTER, NO_REGISTER, .base = NO_REGISTER};
    uint32_t code;
    if (address % 4 || !memory_read(memory, address, sizeof code, &code))
        operation.kind = OPERATION_TRAP;
    else if (!decode_jump(code, &operation) && !decode_transfer(code, &operation))
        decode_arithmetic(code, &operation);
    return operation;
}
