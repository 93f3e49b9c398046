/* The tables at the end of a method's constant part. */
#include "inspector/runtime/hotspot/frames/methods.h"

enum {
    HAS_THROWS = 1 << 1,
    HAS_LOCALS = 1 << 2,
    HAS_HANDLERS = 1 << 3,
    HAS_GENERIC_SIGNATURE = 1 << 4,
    HAS_PARAMETERS = 1 << 5,
    HAS_ANNOTATIONS = 0xf << 7, /* four kinds, each with a pointer at the very end */
};

struct local_entry {
    uint16_t start, length, name, type, signature, index;
};

/* The tables are laid out backwards from the end, each with its length after it. */
static uint64_t find_table(const struct hotspot *vm, const struct hotspot_method *method,
                           unsigned wanted, uint16_t *count)
{
    static const struct {
        unsigned flag;
        uint64_t entry_bytes;
    } tables[] = {{HAS_PARAMETERS, 4},
                  {HAS_THROWS, 2},
                  {HAS_HANDLERS, sizeof(struct method_handler)},
                  {HAS_LOCALS, sizeof(struct local_entry)}};
    uint64_t flags = hotspot_read(vm, method->const_method, VM_CONST_METHOD_FLAGS);
    uint64_t at = method->const_method +
                  8 * (hotspot_read(vm, method->const_method, VM_CONST_METHOD_WORDS) -
                       (uint64_t)__builtin_popcountll(flags & HAS_ANNOTATIONS)) -
                  (flags & HAS_GENERIC_SIGNATURE ? 2 : 0);
    for (size_t i = 0; i < ARRAY_SIZE(tables) && (flags & wanted); i++) {
        if (!(flags & tables[i].flag))
            continue;
        if (!memory_read(vm->memory, at - 2, sizeof *count, count) ||
            (at -= 2 + *count * tables[i].entry_bytes) < method->code + method->code_size)
            break;
        if (tables[i].flag == wanted)
            return at;
    }
    return *count = 0;
}

uint64_t methods_handlers(const struct hotspot *vm, const struct hotspot_method *method,
                          uint16_t *count)
{
    return find_table(vm, method, HAS_HANDLERS, count);
}

uint32_t methods_local_count(const struct hotspot *vm, const struct hotspot_method *method)
{
    return (uint16_t)hotspot_read(vm, method->const_method,
                                  method->is_native ? VM_CONST_METHOD_PARAMETER_WORDS
                                                    : VM_CONST_METHOD_LOCALS);
}

bool methods_is_static(const struct hotspot *vm, uint64_t method)
{
    enum { ACCESS_STATIC = 8 };
    return hotspot_read(vm, method, VM_METHOD_ACCESS) & ACCESS_STATIC;
}

char *methods_local_name(const struct hotspot *vm, uint64_t address, int32_t bytecode,
                         uint32_t index)
{
    struct hotspot_method method;
    struct local_entry entry;
    uint16_t count;
    char name[256];
    if (!hotspot_read_method(vm, address, &method))
        return NULL;
    for (uint64_t at = find_table(vm, &method, HAS_LOCALS, &count);
         count-- && memory_read(vm->memory, at, sizeof entry, &entry); at += sizeof entry)
        if (entry.index == index && bytecode >= entry.start &&
            bytecode < entry.start + entry.length &&
            hotspot_symbol_text(vm, hotspot_pool_symbol(vm, method.pool, entry.name), sizeof name,
                                name))
            return xstrdup(name);
    return index || methods_is_static(vm, address) ? NULL : xstrdup("this");
}
