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
    Dwarf_Die unit;
    for (Dwarf_CU *next = NULL;
         dwarf_get_units(dwarf, next, &next, NULL, NULL, &unit, NULL) == 0;) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t at = 0; (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;)
            /* The linker moves the ranges of discarded code to address 0 or 1. */
            if (start > 1 && start < end)
                VECTOR_PUSH(&symbols->units,
                            (struct unit_range){{start, end}, dwarf_dieoffset(&unit)});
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

struct scopes {
    Dwarf_Die functions[MAX_NESTING]; /* outermost first */
    size_t count;
};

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

static void find_scopes(Dwarf_Die *unit, uint64_t address, struct scopes *out)
{
    out->count = 0;
    Dwarf_Die scope;
    /* Most functions are direct children of the unit, so the whole tree is searched last. */
    bool found =
        find_child(unit, address, 1, &scope) || find_child(unit, address, MAX_NESTING, &scope);
    for (size_t level = 0; found && level < MAX_NESTING; level++) {
        if (is_function(&scope))
            out->functions[out->count++] = scope;
        found = find_child(&scope, address, 1, &scope);
    }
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
static struct source_frame add_inlined(struct module_symbols *symbols, uint64_t address)
{
    struct source_frame frame = {0};
    Dwarf_Addr bias;
    Dwarf *dwarf = symbols->handle ? dwfl_module_getdwarf(symbols->handle, &bias) : NULL;
    if (!dwarf)
        return frame;
    if (!symbols->units_indexed)
        index_units(symbols, dwarf);
    address -= bias;
    const struct unit_range *range = RANGE_FIND(&symbols->units, address);
    Dwarf_Die unit;
    if (!range || !dwarf_offdie(dwarf, range->unit, &unit))
        return frame;

    Dwarf_Line *line = dwarf_getsrc_die(&unit, address);
    if (line && dwarf_lineno(line, &frame.line) == 0)
        frame.file = dwarf_linesrc(line, NULL, NULL);
    struct scopes scopes;
    find_scopes(&unit, address, &scopes);
    for (size_t i = scopes.count; i-- > 0;) {
        frame.function = readable_name(symbols, function_name(&scopes.functions[i]));
        if (i == 0)
            break;
        VECTOR_PUSH(&symbols->frames, frame);
        frame = call_site(&unit, &scopes.functions[i]);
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
        struct source_frame frame = add_inlined(symbols, address);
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
