/* Functions, inlined calls and lines from DWARF. */
#include <dwarf.h>

#include "symbols/demangle.h"
#include "symbols/module_symbols.h"
#include "symbols/symbols.h"

enum { MAX_NESTING = 256 };

/* clang writes no .debug_aranges, and libdw's own lookup finds no unit without it. */
static void index_units(struct module_symbols *symbols, Dwarf *dwarf)
{
    symbols->units_indexed = true;
    Dwarf_Die unit, split;
    uint8_t type;
    for (Dwarf_CU *next = NULL;
         dwarf_get_units(dwarf, next, &next, NULL, &type, &unit, &split) == 0;) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t at = 0; (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;)
            /* The linker moves the ranges of discarded code to address 0 or 1. */
            if (start > 1 && start < end)
                VECTOR_PUSH(&symbols->units,
                            (struct unit_range){
                                {start, end}, type == DW_UT_skeleton && split.addr ? split : unit});
    }
    VECTOR_SORT(&symbols->units, range_compare);
}

static bool is_function(Dwarf_Die *entry)
{
    int tag = dwarf_tag(entry);
    return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
}

/* Whether functions may be defined inside the entry. */
static bool is_container(Dwarf_Die *entry)
{
    int tag = dwarf_tag(entry);
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block;
}

/* Finds the child of PARENT that holds ADDRESS, looking through containers DEPTH levels down. */
static bool find_child(Dwarf_Die *parent, uint64_t address, size_t depth, Dwarf_Die *found)
{
    Dwarf_Die path[MAX_NESTING];
    size_t level = 0;
    bool valid = dwarf_child(parent, &path[0]) == 0;
    while (valid || level--) {
        Dwarf_Die *entry = &path[level];
        if (valid && (is_function(entry) || dwarf_tag(entry) == DW_TAG_lexical_block) &&
            dwarf_haspc(entry, address) > 0) {
            *found = *entry;
            return true;
        }
        if (valid && level + 1 < depth && is_container(entry) &&
            dwarf_child(entry, &path[level + 1]) == 0)
            level++;
        else
            valid = dwarf_siblingof(entry, entry) == 0;
    }
    return false;
}

bool source_frames_find_scopes(struct module *module, uint64_t address, struct scopes *out)
{
    struct module_symbols *symbols = symbols_open(module);
    uint64_t bias = module->bias;
    Dwarf *dwarf = dwarf_file_open(module);
    if (dwarf && !symbols->units_indexed)
        index_units(symbols, dwarf);
    const struct unit_range *range = dwarf ? RANGE_FIND(&symbols->units, address - bias) : NULL;
    out->unit = range ? range->unit : (Dwarf_Die){0};
    out->count = 0;
    Dwarf_Die scope;
    /* Most functions are direct children of the unit, so the whole tree is searched last. */
    bool found = range && (find_child(&out->unit, address - bias, 1, &scope) ||
                           find_child(&out->unit, address - bias, MAX_NESTING, &scope));
    while (found && out->count < MAX_SCOPES) {
        out->entries[out->count++] = scope;
        found = find_child(&scope, address - bias, 1, &scope);
    }
    return out->count;
}

static const char *readable_name(struct module_symbols *symbols, const char *name)
{
    AUTO_FREE char *readable = name ? demangle_symbol(name) : NULL;
    return names_keep(&symbols->names, readable);
}

static const char *function_name(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *linked =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    /* In C, a linkage name is only an assembler alias such as __GI_read. */
    return linked && (starts_with(linked, "_Z") || starts_with(linked, "_R"))
               ? linked
               : dwarf_diename(function);
}

static Dwarf_Word number_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) == 0 ? value : 0;
}

/* The place from which an inlined function was called. */
static struct source_frame call_site(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Files *files;
    struct source_frame frame = {.line = (int)number_attribute(inlined, DW_AT_call_line)};
    if (dwarf_getsrcfiles(unit, &files, NULL) == 0 && dwarf_hasattr(inlined, DW_AT_call_file))
        frame.file = dwarf_filesrc(files, number_attribute(inlined, DW_AT_call_file), NULL, NULL);
    return frame;
}

/* Appends the inlined frames at ADDRESS, and returns the frame of the function that holds them. */
static struct source_frame add_inlined(struct module *module, uint64_t address)
{
    struct module_symbols *symbols = module->symbols;
    struct source_frame frame = {0};
    struct scopes scopes;
    source_frames_find_scopes(module, address, &scopes);
    if (!scopes.unit.addr)
        return frame;
    Dwarf_Line *line = dwarf_getsrc_die(&scopes.unit, address - module->bias);
    if (line && dwarf_lineno(line, &frame.line) == 0)
        frame.file = dwarf_linesrc(line, NULL, NULL);
    for (size_t i = scopes.count; i-- > 0;) {
        if (!is_function(&scopes.entries[i]))
            continue;
        frame.function = readable_name(symbols, function_name(&scopes.entries[i]));
        if (i == 0)
            break;
        VECTOR_PUSH(&symbols->frames, frame);
        frame = call_site(&scopes.unit, &scopes.entries[i]);
    }
    return frame;
}

size_t symbols_source_frames(struct module *module, uint64_t address,
                             const struct source_frame **frames)
{
    struct module_symbols *symbols = symbols_open(module);
    uint32_t index = map_get(&symbols->span_by_address, address);
    if (index == MAP_ABSENT) {
        uint32_t first = (uint32_t)symbols->frames.count;
        const struct symbol *symbol = symbols_at(module, address);
        struct source_frame frame = add_inlined(module, address);
        if (symbol)
            frame.function = readable_name(symbols, symbol->name);
        VECTOR_PUSH(&symbols->frames, frame);
        index = (uint32_t)symbols->spans.count;
        VECTOR_PUSH(&symbols->spans,
                    (struct source_span){address, first, (uint32_t)symbols->frames.count - first});
        map_put(&symbols->span_by_address, address, index);
    }
    *frames = &symbols->frames.items[symbols->spans.items[index].first];
    return symbols->spans.items[index].count;
}
