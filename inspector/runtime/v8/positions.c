#include "inspector/runtime/v8/positions.h"

#include "inspector/runtime/v8/objects.h"

static struct range bytes_of(struct v8 *vm, uint64_t table)
{
    uint64_t size = v8_as(vm, table, FORM_BYTES) ? MIN(v8_smi(vm, table + V8_LENGTH), MIB) : 0;
    return (struct range){table + V8_ITEMS, table + V8_ITEMS + size};
}

/* Each byte has seven bits, the lowest first. Its highest bit says that more follow. */
static uint64_t take_unsigned(struct v8 *vm, struct range *rest)
{
    uint64_t value = 0, byte = 0x80;
    for (unsigned shift = 0; byte & 0x80 && shift < 64 && rest->start < rest->end; shift += 7)
        value |= ((byte = v8_number(vm, rest->start++, 1)) & 0x7f) << shift;
    return value;
}

static uint64_t take_signed(struct v8 *vm, struct range *rest)
{
    uint64_t value = take_unsigned(vm, rest);
    return value >> 1 ^ -(value & 1);
}

struct v8_position v8_position_decode(uint64_t packed)
{
    bool is_external = packed & 1;
    return (struct v8_position){is_external ? -1 : (int32_t)((packed >> 1) % (1 << 30)) - 1,
                                (int32_t)((packed >> 31) % (1 << 16)) - 1};
}

struct v8_position v8_position_at(struct v8 *vm, uint64_t table, int64_t offset)
{
    uint64_t packed = 0;
    int64_t at = -1;
    for (struct range rest = bytes_of(vm, table); rest.start < rest.end;) {
        /* The sign of the step only tells statements from expressions. */
        int32_t step = (int32_t)take_signed(vm, &rest);
        at += step < 0 ? ~step : step;
        if (at > offset)
            break;
        packed += take_signed(vm, &rest);
    }
    return v8_position_decode(packed);
}

/* The table has the size of the machine code for the prologue, and then for each bytecode. */
int64_t v8_baseline_offset(struct v8 *vm, uint64_t table, uint64_t bytecode, uint64_t pc_offset)
{
    enum { WIDTHS = 3, PREFIXES = 4, UNKNOWN = -2 };
    struct module *module = vm->base.module;
    uint64_t sizes =
        symbols_lookup(module, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE");
    const struct symbol *symbol = sizes ? symbols_at(module, sizes) : NULL;
    struct range rest = bytes_of(vm, table);
    uint64_t end = take_unsigned(vm, &rest), first = bytecode + vm->version->bytecodes;
    if (pc_offset < end)
        return -1;
    for (uint64_t at = first; symbol && rest.start < rest.end;) {
        if (pc_offset < (end += take_unsigned(vm, &rest)))
            return (int64_t)(at - first);
        uint64_t opcode = v8_number(vm, at, 1), width = opcode < PREFIXES ? 1 + opcode % 2 : 0;
        opcode = width ? v8_number(vm, ++at, 1) : opcode;
        at += v8_number(vm, sizes + width * (range_size(symbol->range) / WIDTHS) + opcode, 1);
    }
    return UNKNOWN;
}
