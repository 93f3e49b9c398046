/* Follows the stores to a method's locals along all of its branches. */
#include "base/vector.h"
#include "inspector/runtime/hotspot/frames/methods.h"

enum {
    ILOAD = 21,
    IALOAD = 46,
    ISTORE = 54, /* and then for long, float, double and reference */
    ISTORE_0 = 59,
    IASTORE = 79,
    IINC = 132,
    IFEQ = 153,
    GOTO = 167,
    JSR = 168,
    RET = 169,
    TABLESWITCH = 170,
    LOOKUPSWITCH = 171,
    IRETURN = 172,
    RETURN = 177,
    ATHROW = 191,
    WIDE = 196,
    IFNULL = 198,
    IFNONNULL = 199,
    GOTO_W = 200,
    JSR_W = 201,
    /* HotSpot rewrites some bytecodes to its own, of the same length. */
    LINEAR_SWITCH = 228,
    BINARY_SWITCH = 229,
    RETURN_FROM_OBJECT = 232,
};

enum { MAX_WORK = 1 << 26, PADDING = 16 };

/* Each byte is the length of one bytecode. A switch has 1, and a breakpoint has 0. */
static const char lengths[] = "1111111111111111232332222211111111111111"
                              "1111111111111122222111111111111111111111"
                              "1111111111111111111111111111111111111111"
                              "1111111111113111111111111111111113333333"
                              "3333333332111111113333333553231133114433"
                              "55033333333333333333111122231123133312";

struct flow {
    uint8_t *code; /* followed by zeros */
    uint32_t size, local_count;
    uint8_t **types; /* by bytecode: the locals before it, or NULL if nothing leads there yet */
    VECTOR(uint32_t) pending;
    struct method_handler *handlers;
    uint16_t handler_count;
    int64_t work_left;
};

static int32_t read_number(const struct flow *flow, uint64_t at, unsigned bytes)
{
    uint32_t value = 0;
    for (unsigned i = 0; i < bytes && at < flow->size; i++)
        value = value << 8 | flow->code[at + i];
    return bytes == 2 ? (int16_t)value : (int32_t)value;
}

/* A local keeps its type only if it has that type on every way to TARGET. */
static void merge(struct flow *flow, int64_t target, const uint8_t *types)
{
    flow->work_left -= flow->local_count + 1;
    if (target < 0 || target >= flow->size || flow->work_left < 0)
        return;
    uint8_t **known = &flow->types[target];
    bool has_changed = !*known;
    if (!*known)
        *known = xmemdup(types, flow->local_count, flow->local_count + 1);
    for (uint32_t i = 0; i < flow->local_count; i++) {
        has_changed |= (*known)[i] != types[i] && (*known)[i] != LOCAL_OTHER;
        (*known)[i] = (*known)[i] == types[i] ? types[i] : LOCAL_OTHER;
    }
    if (has_changed)
        VECTOR_PUSH(&flow->pending, (uint32_t)target);
}

static void follow_switch(struct flow *flow, uint32_t at, const uint8_t *types)
{
    uint64_t table = align_up(at + 1, 4);
    bool is_dense = flow->code[at] == TABLESWITCH;
    int64_t count =
        is_dense ? (int64_t)read_number(flow, table + 8, 4) - read_number(flow, table + 4, 4) + 1
                 : read_number(flow, table + 4, 4);
    merge(flow, (int64_t)at + read_number(flow, table, 4), types);
    for (uint64_t entry = table + 12; count-- > 0 && entry < flow->size; entry += is_dense ? 4 : 8)
        merge(flow, (int64_t)at + read_number(flow, entry, 4), types);
}

static void store(const struct flow *flow, uint32_t at, uint8_t *types)
{
    enum { INT, LONG, FLOAT, DOUBLE, REFERENCE };
    bool is_wide = flow->code[at] == WIDE;
    unsigned code = flow->code[at + is_wide];
    if (code < ISTORE || code >= IASTORE)
        return;
    unsigned kind = code < ISTORE_0 ? code - ISTORE : (code - ISTORE_0) / 4;
    uint32_t index = code >= ISTORE_0 ? (code - ISTORE_0) % 4
                     : is_wide        ? (uint16_t)read_number(flow, at + 2, 2)
                                      : flow->code[at + 1];
    bool takes_two = kind == LONG || kind == DOUBLE;
    if (index + takes_two >= flow->local_count)
        return;
    /* The value of a long is in the second of its locals. */
    types[index] = kind == REFERENCE ? LOCAL_REFERENCE : LOCAL_OTHER;
    if (takes_two)
        types[index + 1] = kind == LONG ? LOCAL_LONG : LOCAL_OTHER;
}

/* Returns false for an unknown bytecode. */
static bool follow(struct flow *flow, uint32_t at, uint8_t *types)
{
    unsigned code = flow->code[at];
    if (code >= strlen(lengths) || lengths[code] == '0')
        return false;
    bool may_throw = code < ILOAD || (code >= IALOAD && code < ISTORE) || code >= IASTORE;
    flow->work_left -= flow->handler_count;
    for (uint16_t i = 0; may_throw && i < flow->handler_count; i++)
        if (at >= flow->handlers[i].start && at < flow->handlers[i].end)
            merge(flow, flow->handlers[i].target, types);
    store(flow, at, types);
    if ((code >= IFEQ && code <= JSR) || (code >= IFNULL && code <= JSR_W))
        merge(flow, (int64_t)at + read_number(flow, at + 1, code >= GOTO_W ? 4 : 2), types);
    if (code == TABLESWITCH || code == LOOKUPSWITCH || code == LINEAR_SWITCH ||
        code == BINARY_SWITCH)
        follow_switch(flow, at, types);
    else if (code == WIDE && flow->code[at + 1] == IINC)
        merge(flow, at + 6, types);
    else if (code != GOTO && code != GOTO_W && code != RET && code != ATHROW &&
             code != RETURN_FROM_OBJECT && (code < IRETURN || code > RETURN))
        merge(flow, at + (uint32_t)(lengths[code] - '0'), types);
    return true;
}

static void set_parameters(const struct hotspot *vm, const struct hotspot_method *method,
                           uint32_t index, uint32_t count, uint8_t *types)
{
    enum { MAX_SIGNATURE = 1 << 16 };
    AUTO_FREE char *signature = xmalloc(MAX_SIGNATURE);
    uint64_t slot = hotspot_read(vm, method->const_method, VM_CONST_METHOD_SIGNATURE);
    hotspot_symbol_text(vm, hotspot_pool_symbol(vm, method->pool, slot), MAX_SIGNATURE, signature);
    for (const char *at = signature + !!*signature; *at && *at != ')'; at += !!*at, index++) {
        index += *at == 'J' || *at == 'D';
        if (index < count)
            types[index] = *at == 'L' || *at == '[' ? LOCAL_REFERENCE
                           : *at == 'J'             ? LOCAL_LONG
                                                    : LOCAL_OTHER;
        at += strspn(at, "[");
        at += *at == 'L' ? strcspn(at, ";") : 0;
    }
}

uint8_t *methods_local_types(const struct hotspot *vm, uint64_t address, int32_t bytecode)
{
    struct hotspot_method method;
    if (!hotspot_read_method(vm, address, &method))
        return NULL;
    struct flow flow = {.size = (uint16_t)method.code_size,
                        .local_count = methods_local_count(vm, &method),
                        .work_left = MAX_WORK};
    uint8_t *types = xcalloc(flow.local_count + 1, 1);
    types[0] = methods_is_static(vm, address) ? LOCAL_OTHER : LOCAL_REFERENCE;
    set_parameters(vm, &method, types[0] == LOCAL_REFERENCE, flow.local_count, types);
    if (method.is_native)
        return types;

    uint64_t handlers = methods_handlers(vm, &method, &flow.handler_count);
    flow.code = xcalloc(flow.size + PADDING, 1);
    flow.types = xcalloc(flow.size, sizeof *flow.types);
    flow.handlers = xcalloc(flow.handler_count, sizeof *flow.handlers);
    bool is_known =
        (uint32_t)bytecode < flow.size &&
        memory_read(vm->memory, method.code, flow.size, flow.code) &&
        (!handlers || memory_read(vm->memory, handlers, flow.handler_count * sizeof *flow.handlers,
                                  flow.handlers));
    merge(&flow, 0, types);
    while (is_known && flow.pending.count) {
        uint32_t at = flow.pending.items[--flow.pending.count];
        is_known = follow(&flow, at, memcpy(types, flow.types[at], flow.local_count)) &&
                   flow.work_left >= 0;
    }
    free(types);
    types = is_known ? flow.types[bytecode] : NULL;
    for (uint32_t i = 0; i < flow.size; i++)
        free(flow.types[i] == types ? NULL : flow.types[i]);
    free(flow.types);
    free(flow.code);
    free(flow.handlers);
    VECTOR_DEINIT(&flow.pending);
    return types;
}
