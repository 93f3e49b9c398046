/* Finds the runtime's globals by their shapes, since a stripped program has no names for them. */
#include "inspector/runtime/go/go.h"

enum { MAX_ARENAS = 1 << 22 };

static const struct {
    const char *type, *field, *inner;
} members[GO_MEMBER_COUNT] = {
    [G_STACK] = {"g", "stack", NULL},
    [G_DEFER] = {"g", "_defer", NULL},
    [G_THREAD] = {"g", "m", NULL},
    [G_SAVED_SP] = {"g", "sched", "sp"},
    [G_SAVED_PC] = {"g", "sched", "pc"},
    [G_SAVED_LINK] = {"g", "sched", "lr"},
    [G_SAVED_SELF] = {"g", "sched", "g"},
    [G_SAVED_CLOSURE] = {"g", "sched", "ctxt"},
    [G_CALL_SP] = {"g", "syscallsp", NULL},
    [G_CALL_PC] = {"g", "syscallpc", NULL},
    [G_STATUS] = {"g", "atomicstatus", NULL},
    [G_ID] = {"g", "goid", NULL},
    [G_WAITING_SINCE] = {"g", "waitsince", NULL},
    [G_WAIT_REASON] = {"g", "waitreason", NULL},
    [G_CREATOR] = {"g", "gopc", NULL},
    [G_ENTRY] = {"g", "startpc", NULL},
    [M_SYSTEM_G] = {"m", "g0", NULL},
    [M_SIGNAL_G] = {"m", "gsignal", NULL},
    [M_CURRENT_G] = {"m", "curg", NULL},
    [M_ID] = {"m", "procid", NULL},
    [M_NEXT] = {"m", "alllink", NULL},
    [M_VDSO_SP] = {"m", "vdsoSP", NULL},
    [M_VDSO_PC] = {"m", "vdsoPC", NULL},
    [DEFER_FUNCTION] = {"_defer", "fn", NULL},
    [DEFER_NEXT] = {"_defer", "link", NULL},
    [CHANNEL_TYPE] = {"hchan", "elemtype", NULL},
    [SPAN_START] = {"mspan", "startAddr", NULL},
    [SPAN_PAGES] = {"mspan", "npages", NULL},
    [SPAN_FREE_INDEX] = {"mspan", "freeindex", NULL},
    [SPAN_SLOTS] = {"mspan", "nelems", NULL},
    [SPAN_USED_BITS] = {"mspan", "allocBits", NULL},
    [SPAN_MARK_BITS] = {"mspan", "gcmarkBits", NULL},
    [SPAN_USED_COUNT] = {"mspan", "allocCount", NULL},
    [SPAN_CLASS] = {"mspan", "spanclass", NULL},
    [SPAN_STATE] = {"mspan", "state", NULL},
    [SPAN_SLOT_BYTES] = {"mspan", "elemsize", NULL},
    [SPAN_SPECIALS] = {"mspan", "specials", NULL},
    [SPECIAL_OFFSET] = {"special", "offset", NULL},
    [SPECIAL_KIND] = {"special", "kind", NULL},
    [SPAN_LARGE_TYPE] = {"mspan", "largeType", NULL},
};

static bool read_layouts(struct go_state *go)
{
    struct go_type *type = NULL;
    for (size_t i = 0; i < GO_MEMBER_COUNT; i++) {
        AUTO_FREE char *name = concat("runtime.", members[i].type, NULL);
        type = type && !strcmp(type->name, name) ? type : go_type_named(&go->types, name);
        const struct go_field *field = go_type_field(&go->types, type, members[i].field);
        uint64_t offset = 0;
        if (field && members[i].inner) {
            offset = field->offset;
            field = go_type_field(&go->types, field->type, members[i].inner);
        }
        if (field)
            go->places[i] =
                (struct go_place){(uint32_t)(offset + field->offset), (uint32_t)field->type->size};
        else if (i < FIRST_OPTIONAL_MEMBER)
            return false;
    }
    return true;
}

/* The first goroutine is the main one, and each of the runtime's first few points at itself. */
static bool is_goroutine_list(void *context, uint64_t address, uint64_t list)
{
    struct go_state *go = context;
    uint64_t count = go_word(&go->program, address + 8);
    if (list % 8 || !count || count > go_word(&go->program, address + 16) || count >> 32)
        return false;
    for (uint64_t i = 0; i < MIN(count, 3); i++) {
        uint64_t record = go_word(&go->program, list + 8 * i);
        if (!record || go_read(go, record, G_SAVED_SELF) != record)
            return false;
    }
    /* A pointer to the same array comes without a length, but may have numbers after it. */
    uint64_t last = go_word(&go->program, list + 8 * (count - 1));
    return last && go_read(go, last, G_STATUS) < 1 << 13 &&
           go_word(&go->program, address + 16) <= 4 * count + 8;
}

/* On x86-64 the arenas are numbered from the most negative address on. */
static uint64_t first_arena_number(const struct go_state *go)
{
    return go->program.has_link_register ? 0 : MAX_ARENAS / 2;
}

static bool is_arena_table(void *context, uint64_t address, uint64_t table)
{
    static const uint64_t offsets[] = {[GO_BITS_IN_SPANS] = 0,
                                       [GO_ONE_BIT_IN_ARENA] = MIB + 16 * KIB,
                                       [GO_TWO_BITS_IN_ARENA] = 2 * MIB};
    struct go_state *go = context;
    (void)address;
    if (table % MIN_PAGE_BYTES)
        return false;
    uint64_t known = go_word(&go->program, go_word(&go->program, go->goroutine_list));
    uint64_t arena =
        go_word(&go->program, table + 8 * (first_arena_number(go) + known / GO_ARENA_BYTES));
    for (size_t form = 0; arena && form < ARRAY_SIZE(offsets); form++) {
        go->form = form;
        go->spans_offset = offsets[form];
        go->first_span = go_span_record(go, arena, known);
        if (go->first_span && known - go_read(go, go->first_span, SPAN_START) < 16 * GO_PAGE_BYTES)
            return true;
    }
    return false;
}

/* The list of the arenas' numbers is a slice that follows the table. */
static bool read_arena_list(struct go_state *go, uint64_t slice)
{
    struct go_program *program = &go->program;
    uint64_t table = go_word(program, go->arena_table_field), list = go_word(program, slice),
             count = go_word(program, slice + 8);
    if (!count || count > MAX_ARENAS || count > go_word(program, slice + 16))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t number = go_word(program, list + 8 * i),
                 record = go_word(program, table + 8 * number),
                 start = (number - first_arena_number(go)) * GO_ARENA_BYTES;
        if (number >= MAX_ARENAS || !record || !RANGE_FIND(&go_snapshot(go)->mappings, start)) {
            go->arenas.count = 0;
            return false;
        }
        VECTOR_PUSH(&go->arenas, (struct go_arena){{start, start + GO_ARENA_BYTES}, record});
    }
    VECTOR_SORT(&go->arenas, range_compare);
    for (size_t i = 1; i < go->arenas.count; i++)
        if (go->arenas.items[i].range.start == go->arenas.items[i - 1].range.start)
            go->arenas.count = 0;
    return go->arenas.count;
}

const char *go_find_structures(struct go_state *go)
{
    enum { NEARBY_WORDS = 24 };
    if (!go_program_read_modules(&go->program) || !read_layouts(go))
        return "the tables of its functions and types cannot be read";
    go->goroutine_list = go_find_global(&go->program, is_goroutine_list, go);
    if (!go->goroutine_list)
        return "its list of goroutines was not found";
    go->arena_table_field = go_find_global(&go->program, is_arena_table, go);
    for (uint64_t i = 1; go->arena_table_field && i < NEARBY_WORDS; i++)
        if (read_arena_list(go, go->arena_table_field + 8 * i))
            return NULL;
    return "the list of its arenas was not found";
}
