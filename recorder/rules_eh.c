/*
 * Reads just enough of .eh_frame to find the return address and the frame pointer. The loader has
 * mapped these tables, and they are trusted no more than the C++ runtime trusts them.
 */
#include <dwarf.h>

#include "recorder/frame.h"
#include "recorder/rules.h"

enum { MAX_REMEMBERED = 8, OTHER_REGISTER = 0xff };
/* DW_CFA_AARCH64_negate_ra_state. The walk strips every return address, signed or not. */
enum { TOGGLE_SIGNATURE = 0x2d };

struct reader {
    const uint8_t *at, *end;
};

struct row {
    int64_t offset, saved_fp, saved_return; /* as in struct frame_layout */
    uint8_t base;
    bool is_realigned, is_first;
};

struct program {
    uint64_t location, pc, code_factor;
    int64_t data_factor;
    struct row row, initial, remembered[MAX_REMEMBERED];
    unsigned depth;
};

static uint64_t take(struct reader *reader, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size && reader->at < reader->end; i++)
        value |= (uint64_t)*reader->at++ << (8 * i);
    return value;
}

static int64_t take_leb(struct reader *reader, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = take(reader, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 63);
    return (int64_t)(is_signed && byte & 0x40 ? value | UINT64_MAX << shift : value);
}

static size_t width_of(uint8_t encoding)
{
    return (encoding & 7) == DW_EH_PE_udata2 ? 2 : (encoding & 7) == DW_EH_PE_udata4 ? 4 : 8;
}

static struct reader take_block(struct reader *reader)
{
    uint64_t size = (uint64_t)take_leb(reader, false), left = (uint64_t)(reader->end - reader->at);
    struct reader block = {reader->at, reader->at + (size < left ? size : left)};
    reader->at = block.end;
    return block;
}

static void save(struct program *program, int64_t number, int64_t factored)
{
    if (number == REGISTER_FP)
        program->row.saved_fp = factored * program->data_factor;
    if (number == RETURN_COLUMN)
        program->row.saved_return = factored * program->data_factor;
}

static void restore(struct program *program, int64_t number)
{
    if (number == REGISTER_FP)
        program->row.saved_fp = program->initial.saved_fp;
    if (number == RETURN_COLUMN)
        program->row.saved_return = program->initial.saved_return;
}

static void set_base(struct row *row, int64_t number)
{
    row->base = number < REGISTER_COUNT ? (uint8_t)number : OTHER_REGISTER;
    row->is_realigned = false;
}

/* A function that aligns its stack keeps the frame's end in a slot below its frame pointer. */
static void set_expression(struct row *row, struct reader block)
{
    bool from_fp = take(&block, 1) == DW_OP_breg0 + REGISTER_FP;
    row->base = OTHER_REGISTER;
    row->offset = -take_leb(&block, true);
    row->is_realigned = from_fp && take(&block, 1) == DW_OP_deref && block.at == block.end;
}

/* Runs an operation whose first operand is a register number. */
static bool run_on_register(struct program *program, struct reader *reader, uint8_t operation)
{
    struct row *row = &program->row;
    int64_t number = take_leb(reader, false);
    switch (operation) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        save(program, number, take_leb(reader, operation == DW_CFA_offset_extended_sf));
        return true;
    case DW_CFA_restore_extended:
    case DW_CFA_same_value:
        restore(program, number);
        return true;
    case DW_CFA_undefined:
        row->is_first |= number == RETURN_COLUMN;
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
        row->offset = operation == DW_CFA_def_cfa ? take_leb(reader, false)
                                                  : take_leb(reader, true) * program->data_factor;
        set_base(row, number);
        return true;
    case DW_CFA_def_cfa_register:
        set_base(row, number);
        return true;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        take_block(reader);
        return true;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        take_leb(reader, false);
        return number != RETURN_COLUMN;
    default:
        return operation == DW_CFA_GNU_args_size;
    }
}

static bool run(struct program *program, struct reader reader)
{
    struct row *row = &program->row;
    while (reader.at < reader.end && program->location <= program->pc) {
        uint8_t operation = (uint8_t)take(&reader, 1), low = operation & 0x3f;
        if (operation - low == DW_CFA_advance_loc)
            program->location += low * program->code_factor;
        else if (operation - low == DW_CFA_offset)
            save(program, low, take_leb(&reader, false));
        else if (operation - low == DW_CFA_restore)
            restore(program, low);
        else if (operation >= DW_CFA_advance_loc1 && operation <= DW_CFA_advance_loc4)
            program->location +=
                take(&reader, 1U << (operation - DW_CFA_advance_loc1)) * program->code_factor;
        else if (operation == DW_CFA_def_cfa_offset)
            row->offset = take_leb(&reader, false);
        else if (operation == DW_CFA_def_cfa_offset_sf)
            row->offset = take_leb(&reader, true) * program->data_factor;
        else if (operation == DW_CFA_def_cfa_expression)
            set_expression(row, take_block(&reader));
        else if (operation == DW_CFA_remember_state && program->depth < MAX_REMEMBERED)
            program->remembered[program->depth++] = *row;
        else if (operation == DW_CFA_restore_state && program->depth)
            *row = program->remembered[--program->depth];
        else if (operation != DW_CFA_nop && operation != TOGGLE_SIGNATURE &&
                 !run_on_register(program, &reader, operation))
            return false;
    }
    return true;
}

/* The body of a CIE or an FDE. It is empty unless all of the entry is inside the module. */
static struct reader open_entry(const loaded_module *module, uint64_t address)
{
    uint32_t size = 0;
    if (loaded_segment(module, PT_LOAD, address))
        memory_read(&checked_memory, address, sizeof size, &size);
    size = loaded_segment(module, PT_LOAD, address + size) ? size : 0;
    const uint8_t *start = &AT(uint8_t, address + sizeof size);
    return (struct reader){start, start + size};
}

/* Finds .eh_frame by its first CIE, in the last read-only segment. The reader may be empty. */
static struct reader find_section(const loaded_module *module)
{
    static const char cie[] = {0, 0, 0, 0, 1, 'z', 'R', 0, CODE_ALIGNMENT, 0x78, RETURN_COLUMN};
    /* musl unloads no module, so these stay valid. The log's lock guards them. */
    static struct known {
        const Elf64_Phdr *module;
        struct reader section;
    } cache[16];
    struct known *known = &cache[(uintptr_t)module->dlpi_phdr * HASH_FACTOR >> 60];
    if (known->module == module->dlpi_phdr)
        return known->section;
    struct reader rest = {0};
    for (const Elf64_Phdr *each = module->dlpi_phdr; each < module->dlpi_phdr + module->dlpi_phnum;
         each++) {
        const uint8_t *start = &AT(uint8_t, module->dlpi_addr + each->p_vaddr);
        if (each->p_type == PT_LOAD && (each->p_flags & (PF_R | PF_W)) == PF_R)
            rest = (struct reader){start + (-each->p_vaddr & 3), start + each->p_filesz};
    }
    while (rest.end - rest.at > 16 && memcmp(rest.at + 4, cie, sizeof cie) != 0)
        rest.at += 4;
    *known = (struct known){module->dlpi_phdr, rest};
    return rest;
}

/* musl-gcc links no .eh_frame_hdr, so this goes through the entries themselves. */
static uint64_t search_entries(const loaded_module *module, uint64_t pc, uint64_t *start)
{
    for (struct reader rest = find_section(module); rest.end - rest.at > 16;) {
        const uint8_t *entry = rest.at;
        uint64_t size = take(&rest, 4), is_function = take(&rest, 4);
        if (!size || size + 4 > (uint64_t)(rest.end - entry))
            break;
        *start = (uintptr_t)rest.at;
        *start += (uint64_t)(int32_t)take(&rest, 4);
        if (is_function && pc - *start < take(&rest, 4))
            return (uintptr_t)entry;
        rest.at = entry + 4 + size;
    }
    return 0;
}

/* Searches the table in .eh_frame_hdr, in the one form that every linker writes. */
static uint64_t search(const loaded_module *module, uint64_t pc, uint64_t *start)
{
    const Elf64_Phdr *segment = loaded_segment(module, PT_GNU_EH_FRAME, 0);
    uint64_t base = segment ? module->dlpi_addr + segment->p_vaddr : 0;
    uint32_t head[3];
    if (IS_FOR_MUSL && !segment)
        return search_entries(module, pc, start);
    if (!segment || !memory_read(&checked_memory, base, sizeof head, head) ||
        head[0] != 0x3b031b01 || sizeof head + head[2] * UINT64_C(8) > segment->p_memsz)
        return 0;
    const int32_t(*table)[2] = (const int32_t(*)[2])(uintptr_t)(base + sizeof head);
    uint32_t low = 0, high = head[2];
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (base + (uint64_t)(int64_t)table[middle][0] <= pc)
            low = middle + 1;
        else
            high = middle;
    }
    *start = low ? base + (uint64_t)(int64_t)table[low - 1][0] : 0;
    return low ? base + (uint64_t)(int64_t)table[low - 1][1] : 0;
}

struct cie {
    uint8_t encoding; /* of addresses */
    bool has_data, is_signal;
};

/* Reads the header of a CIE (common information entry), and advances COMMON to its instructions. */
static struct cie read_cie(struct reader *common, struct program *program)
{
    take(common, 4);
    uint64_t version = take(common, 1);
    struct reader letters = *common;
    while (take(common, 1))
        continue;
    program->code_factor = (uint64_t)take_leb(common, false);
    program->data_factor = take_leb(common, true);
    version == 1 ? take(common, 1) : (uint64_t)take_leb(common, false);
    struct cie cie = {.has_data = take(&letters, 1) == 'z'};
    struct reader data = cie.has_data ? take_block(common) : (struct reader){0};
    for (uint64_t letter; cie.has_data && (letter = take(&letters, 1));) {
        uint8_t encoding = (uint8_t)take(&data, letter == 'R' || letter == 'P' || letter == 'L');
        cie.is_signal |= letter == 'S';
        cie.encoding = letter == 'R' ? encoding : cie.encoding;
        take(&data, letter == 'P' ? width_of(encoding) : 0);
    }
    return cie;
}

static struct rule rule_of(const struct row *row)
{
    enum rule_kind kind = row->is_realigned          ? RULE_REALIGNED
                          : row->base == REGISTER_SP ? RULE_SP
                          : row->base == REGISTER_FP ? RULE_FP
                                                     : RULE_CUT;
    return row->is_first ? (struct rule){.kind = RULE_FIRST}
                         : frame_make_rule((struct frame_layout){kind, row->offset, row->saved_fp,
                                                                 row->saved_return});
}

bool rules_from_eh_frame(const loaded_module *module, uint64_t pc, struct rule *out)
{
    struct program program = {.pc = pc};
    uint64_t address = search(module, pc, &program.location);
    if (!address)
        return false;
    struct reader entry = open_entry(module, address);
    struct reader common = open_entry(module, address + 4 - take(&entry, 4));
    struct cie cie = read_cie(&common, &program);
    take(&entry, width_of(cie.encoding));
    if (pc - program.location >= take(&entry, width_of(cie.encoding)))
        return false;
    if (cie.has_data)
        take_block(&entry);
    bool is_understood = run(&program, common);
    program.initial = program.row;
    if (cie.is_signal)
        *out = (struct rule){.kind = RULE_SIGNAL};
    else
        *out = is_understood && run(&program, entry) ? rule_of(&program.row)
                                                     : (struct rule){.kind = RULE_CUT};
    return true;
}
