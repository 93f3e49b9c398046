#include "symbols/hotspot/method.h"

#include <string.h>

enum { ACCESS_NATIVE = 0x100, HAS_LINES = 1, LONG_LINE_STEP = 0xff, MAX_LINE_STEPS = 1 << 16 };

uint64_t hotspot_pool_symbol(const struct hotspot *vm, uint64_t pool, uint64_t index)
{
    return index && index < hotspot_read(vm, pool, VM_POOL_LENGTH)
               ? memory_word(vm->memory, pool + hotspot_value(vm, VM_POOL_SIZE) + 8 * index)
               : 0;
}

bool hotspot_read_method(const struct hotspot *vm, uint64_t address, struct hotspot_method *out)
{
    uint64_t part = hotspot_read(vm, address, VM_METHOD_CONSTANT_PART);
    uint64_t pool = hotspot_read(vm, part, VM_CONST_METHOD_POOL);
    *out = (struct hotspot_method){
        part,
        pool,
        hotspot_read(vm, pool, VM_POOL_CLASS),
        part + hotspot_value(vm, VM_CONST_METHOD_SIZE),
        hotspot_read(vm, part, VM_CONST_METHOD_CODE_SIZE),
        hotspot_pool_symbol(vm, pool, hotspot_read(vm, part, VM_CONST_METHOD_NAME)),
        hotspot_read(vm, address, VM_METHOD_ACCESS) & ACCESS_NATIVE};
    return (address | part | pool | out->holder) % 8 == 0 &&
           hotspot_read(vm, out->name, VM_SYMBOL_LENGTH) &&
           hotspot_read(vm, out->holder, VM_CLASS_NAME);
}

/* A class file encodes a character above U+FFFF as two surrogates of three bytes each. */
static void join_surrogates(char *text)
{
    uint8_t *out = (uint8_t *)text;
    for (const uint8_t *in = out; *in;) {
        if (in[0] != 0xed || (in[1] & 0xf0) != 0xa0 || !in[2] || in[3] != 0xed ||
            (in[4] & 0xf0) != 0xb0 || !in[5]) {
            *out++ = *in++;
            continue;
        }
        uint32_t point = 0x10000 + ((in[1] & 0xfU) << 16 | (in[2] & 0x3fU) << 10 |
                                    (in[4] & 0xfU) << 6 | (in[5] & 0x3fU));
        *out++ = (uint8_t)(0xf0 | point >> 18);
        for (int shift = 12; shift >= 0; shift -= 6)
            *out++ = 0x80 | ((point >> shift) & 0x3f);
        in += 6;
    }
    *out = 0;
}

bool hotspot_symbol_text(const struct hotspot *vm, uint64_t symbol, size_t capacity, char *out)
{
    size_t length = hotspot_read(vm, symbol, VM_SYMBOL_LENGTH);
    length = length < capacity ? length : capacity - 1;
    if (length && !memory_read(vm->memory, symbol + hotspot_value(vm, VM_SYMBOL_BODY), length, out))
        length = 0;
    out[length] = '\0';
    join_surrogates(out);
    return *out;
}

bool hotspot_class_name(const struct hotspot *vm, uint64_t class, size_t capacity, char *out)
{
    bool found = hotspot_symbol_text(vm, hotspot_read(vm, class, VM_CLASS_NAME), capacity, out);
    /* Java shows a hidden class with a slash before its address. */
    for (char *at = out; *at; at++)
        if (*at == '/' || strncmp(at, "+0x", 3) == 0)
            *at = *at == '/' ? '.' : '/';
    return found;
}

static bool unpack_signed(const struct hotspot *vm, uint64_t *address, uint32_t *out)
{
    bool read = hotspot_unpack(vm, address, out);
    *out = (*out >> 1) ^ -(*out & 1);
    return read;
}

/* The line table follows the bytecodes. It holds unsorted deltas of bytecode index and line. */
static int find_line(const struct hotspot *vm, const struct hotspot_method *method,
                     uint32_t bytecode)
{
    if (!(hotspot_read(vm, method->const_method, VM_CONST_METHOD_FLAGS) & HAS_LINES))
        return 0;
    uint64_t at = method->code + method->code_size;
    uint32_t start = 0, line = 0, best_start = 0, best_line = 0;
    uint8_t byte;
    for (unsigned i = 0; i < MAX_LINE_STEPS && memory_read(vm->memory, at++, 1, &byte); i++) {
        if (!byte)
            return (uint16_t)best_line;
        uint32_t start_step = byte >> 3, line_step = byte & 7;
        if (byte == LONG_LINE_STEP &&
            (!unpack_signed(vm, &at, &start_step) || !unpack_signed(vm, &at, &line_step)))
            break;
        start += start_step;
        line += line_step;
        if (start == bytecode)
            return (uint16_t)line;
        if (start < bytecode && start >= best_start) {
            best_start = start;
            best_line = line;
        }
    }
    return 0;
}

bool hotspot_describe(const struct hotspot *vm, uint64_t address, int32_t bytecode,
                      struct hotspot_source *out)
{
    enum { ROOM_FOR_METHOD = 256 };
    struct hotspot_method method;
    if (!hotspot_read_method(vm, address, &method) ||
        !hotspot_class_name(vm, method.holder, sizeof out->function - ROOM_FOR_METHOD,
                            out->function))
        return false;
    size_t length = strlen(out->function);
    out->function[length++] = '.';
    /* The index moved from the class to its pool in JDK 15. */
    uint64_t file =
        hotspot_read(vm, vm->entries[VM_SOURCE_FILE].spelling == 1 ? method.pool : method.holder,
                     VM_SOURCE_FILE);
    hotspot_symbol_text(vm, hotspot_pool_symbol(vm, method.pool, file), sizeof out->file,
                        out->file);
    out->line = bytecode < 0 || method.is_native ? 0 : find_line(vm, &method, (uint32_t)bytecode);
    return hotspot_symbol_text(vm, method.name, sizeof out->function - length,
                               out->function + length);
}

bool hotspot_is_glue(const char *function)
{
    static const char *const prefixes[] = {"java.lang.invoke.LambdaForm$",
                                           "java.lang.invoke.DirectMethodHandle$Holder.",
                                           "java.lang.invoke.DelegatingMethodHandle$Holder.",
                                           "java.lang.invoke.Invokers$Holder.",
                                           "jdk.internal.foreign.abi.DowncallStub/",
                                           "jdk.internal.foreign.abi.UpcallStub/"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(function, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}
