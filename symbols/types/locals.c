/* The local variables at one instruction, and where each of them is. */
#include "symbols/symbols.h"
#include "symbols/types/tables.h"

struct reading {
    struct debug_info *info;
    struct source *source;
    Dwarf_Addr pc; /* in the file */
    bool has_frame_base, is_go;
    struct debug_piece frame_base;
};

/* Reads the step that begins a place. */
static bool read_base(const struct reading *reading, const Dwarf_Op *step, struct debug_piece *out)
{
    if (step->atom >= DW_OP_reg0 && step->atom <= DW_OP_reg31)
        *out = (struct debug_piece){.base = step->atom - DW_OP_reg0, .is_value = true};
    else if (step->atom >= DW_OP_breg0 && step->atom <= DW_OP_breg31)
        *out = (struct debug_piece){.base = step->atom - DW_OP_breg0, .offset = step->number};
    else if (step->atom == DW_OP_call_frame_cfa)
        *out = (struct debug_piece){.base = DEBUG_BASE_CFA};
    else if (step->atom == DW_OP_fbreg && reading->has_frame_base)
        *out = (struct debug_piece){.base = reading->frame_base.base,
                                    .offset = reading->frame_base.offset + step->number};
    else
        return false;
    return true;
}

/* Returns false for a value that takes more arithmetic. Such a value is seldom an owner. */
static bool read_piece(const struct reading *reading, const Dwarf_Op *steps, size_t count,
                       struct debug_piece *out)
{
    if (!count || !read_base(reading, steps, out))
        return false;
    for (size_t i = 1; i < count; i++) {
        if (steps[i].atom == DW_OP_plus_uconst && !out->is_indirect)
            out->offset += steps[i].number;
        else if (steps[i].atom == DW_OP_deref && !out->is_indirect)
            out->is_indirect = true;
        else if (steps[i].atom == DW_OP_stack_value)
            out->is_value = true;
        else
            return false;
    }
    return true;
}

static void read_pieces(const struct reading *reading, const Dwarf_Op *steps, size_t count,
                        struct debug_local *local)
{
    uint64_t start = 0;
    for (size_t first = 0, end = 0; first < count; first = ++end) {
        struct debug_piece piece;
        while (end < count && steps[end].atom != DW_OP_piece && steps[end].atom != DW_OP_bit_piece)
            end++;
        uint64_t bits = end == count                     ? 0
                        : steps[end].atom == DW_OP_piece ? 8 * steps[end].number
                                                         : steps[end].number;
        if (start % 8 == 0 && bits % 8 == 0 &&
            read_piece(reading, steps + first, end - first, &piece)) {
            piece.start = start / 8;
            piece.size = bits / 8;
            VECTOR_PUSH(&local->pieces, piece);
        }
        start += bits;
    }
}

/* FRAME tells the function, and the line that it has come to. */
static void read_local(const struct reading *reading, Dwarf_Die *entry,
                       const struct source_frame *frame, debug_local_list *out)
{
    struct debug_info *info = reading->info;
    Dwarf_Attribute location;
    Dwarf_Op *steps = NULL;
    size_t count;
    int line = (int)entry_number(entry, DW_AT_decl_line);
    const char *name = dwarf_diename(entry);
    /* A variable has its slot in all of its block, and until its line that slot is stale. */
    if (!name || (frame->line && line > frame->line && dwarf_tag(entry) == DW_TAG_variable))
        return;
    if (!entry_location(entry, DW_AT_location, &location) ||
        dwarf_getlocation_addr(&location, reading->pc, &steps, &count, 1) != 1)
        count = 0;
    if (!count && !reading->is_go)
        return;
    struct debug_local local = {
        {names_keep(&info->names, name), read_type_of(info, reading->source, entry)},
        names_keep(&info->names, frame->function),
        names_keep(&info->names, frame->file ? lbasename(frame->file) : NULL),
        .line = line ? line : frame->line}; /* `this` is declared on no line */
    read_pieces(reading, steps, count, &local);
    if (local.pieces.count || reading->is_go)
        VECTOR_PUSH(out, local);
}

void locals_read(struct debug_info *info, struct source *source, uint64_t pc, debug_local_list *out)
{
    struct reading reading = {info, source, .pc = pc - source->bias};
    struct scopes scopes;
    const struct source_frame *frames;
    size_t level = symbols_source_frames(source->module, pc, &frames);
    if (!source_frames_find_scopes(source->module, pc, &scopes))
        return;
    Dwarf_Attribute attribute;
    Dwarf_Op *steps;
    size_t count;
    reading.is_go = dwarf_srclang(&scopes.unit) == DW_LANG_Go;
    reading.has_frame_base =
        entry_location(&scopes.entries[0], DW_AT_frame_base, &attribute) &&
        dwarf_getlocation_addr(&attribute, reading.pc, &steps, &count, 1) == 1 && count == 1 &&
        read_base(&reading, steps, &reading.frame_base);
    for (size_t i = 0; i < scopes.count; i++) {
        level -= level && (!i || dwarf_tag(&scopes.entries[i]) != DW_TAG_lexical_block);
        const struct source_frame *frame = &frames[level];
        if (!frame->function || symbols_is_standard(frame->function, frame->file))
            continue;
        EACH_CHILD (child, &scopes.entries[i])
            if (dwarf_tag(&child) == DW_TAG_variable ||
                dwarf_tag(&child) == DW_TAG_formal_parameter)
                read_local(&reading, &child, frame, out);
    }
}
