/* Finds variables by address and structures by name. DWARF seldom comes with an index of either. */
#include "symbols/symbols.h"
#include "symbols/types/tables.h"

enum { MAX_NESTING = 64 };

struct source *index_open(struct debug_info *info, struct module *module)
{
    if (!module)
        return NULL;
    struct source *source = &info->sources[module - info->modules->items];
    /* libc's own types name nothing in the user's source, and take long to load. */
    if (!source->is_open && !symbols_is_standard_module(module)) {
        Dwfl_Module *handle = symbols_open(module)->handle;
        source->module = module;
        source->dwarf = handle ? dwfl_module_getdwarf(handle, &source->bias) : NULL;
    }
    source->is_open = true;
    return source->dwarf ? source : NULL;
}

void index_close(struct source *source)
{
    VECTOR_DEINIT(&source->variables);
    VECTOR_DEINIT(&source->definitions);
    map_deinit(&source->variable_indexes);
    map_deinit(&source->definition_indexes);
    map_deinit(&source->scanned_units);
    map_deinit(&source->scopes);
}

static bool is_structure(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static bool is_c(Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

static void each_unit(struct source *source, Dwarf *dwarf,
                      void (*take)(struct source *, Dwarf_Die *))
{
    Dwarf_Die unit, split;
    uint8_t type;
    for (Dwarf_CU *next = NULL;
         dwarf && dwarf_get_units(dwarf, next, &next, NULL, &type, &unit, &split) == 0;)
        take(source, type == DW_UT_skeleton && split.addr ? &split : &unit);
}

/* The key of a variable with a fixed place, or 0. */
static uint64_t key_of_variable(Dwarf_Die *entry)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Block block;
    Dwarf_Op *steps;
    size_t count;
    /* libdw keeps each expression that it parses, so most are ruled out by their first byte. */
    if (!dwarf_attr(entry, DW_AT_location, &location) || dwarf_formblock(&location, &block) != 0 ||
        !block.length || block.data[0] == DW_OP_fbreg ||
        (block.data[0] >= DW_OP_lit0 && block.data[0] <= DW_OP_breg31) ||
        dwarf_getlocation(&location, &steps, &count) != 0 || !count)
        return 0;
    uint8_t first = steps[0].atom;
    Dwarf_Addr value = steps[0].number;
    if ((first == DW_OP_addrx || first == DW_OP_GNU_addr_index || first == DW_OP_constx ||
         first == DW_OP_GNU_const_index) &&
        (dwarf_getlocation_attr(&location, steps, &indexed) != 0 ||
         (dwarf_formaddr(&indexed, &value) != 0 && dwarf_formudata(&indexed, &value) != 0)))
        return 0;
    if (count == 2 &&
        (steps[1].atom == DW_OP_form_tls_address || steps[1].atom == DW_OP_GNU_push_tls_address))
        return THREAD_LOCAL_KEY | value;
    return count == 1 &&
                   (first == DW_OP_addr || first == DW_OP_addrx || first == DW_OP_GNU_addr_index)
               ? value
               : 0;
}

static void add_variables(struct source *source, Dwarf_Die *parent, size_t depth)
{
    EACH_CHILD (child, parent) {
        int tag = dwarf_tag(&child);
        uint64_t key = tag == DW_TAG_variable ? key_of_variable(&child) : 0;
        if (key) {
            map_put(&source->variable_indexes, key, (uint32_t)source->variables.count);
            VECTOR_PUSH(&source->variables, child);
        } else if (depth < MAX_NESTING &&
                   (tag == DW_TAG_namespace || tag == DW_TAG_lexical_block ||
                    (tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration)))) {
            add_variables(source, &child, depth + 1);
        }
    }
}

static void add_variables_of_unit(struct source *source, Dwarf_Die *unit)
{
    add_variables(source, unit, 0);
}

bool index_find_variable(struct source *source, uint64_t key, Dwarf_Die *out)
{
    if (!source->has_variables)
        each_unit(source, source->dwarf, add_variables_of_unit);
    source->has_variables = true;
    uint32_t index = map_get(&source->variable_indexes, key);
    if (index != MAP_ABSENT)
        *out = source->variables.items[index];
    return index != MAP_ABSENT;
}

static void add_definition(struct source *source, Dwarf_Die *entry, uint64_t hash, uint64_t size)
{
    uint32_t index = map_get(&source->definition_indexes, hash);
    if (index != MAP_ABSENT) {
        source->definitions.items[index].is_ambiguous |=
            source->definitions.items[index].size != size;
        return;
    }
    map_put(&source->definition_indexes, hash, (uint32_t)source->definitions.count);
    VECTOR_PUSH(&source->definitions, (struct definition){*entry, size, false});
}

/* HASH is that of the scope's name with its "::". */
static void add_definitions(struct source *source, Dwarf_Die *parent, uint64_t hash, size_t depth,
                            bool has_nested_types)
{
    EACH_CHILD (child, parent) {
        int tag = dwarf_tag(&child);
        Dwarf_Die target;
        /* In C, many structures have only a typedef's name. */
        if (!has_nested_types && tag == DW_TAG_typedef && dwarf_diename(&child) &&
            entry_follow(&child, DW_AT_type, &target) && is_structure(dwarf_tag(&target)) &&
            !dwarf_diename(&target))
            add_definition(source, &child, hash_text(~hash, dwarf_diename(&child)),
                           entry_number(&target, DW_AT_byte_size));
        bool is_definition = is_structure(tag) && !dwarf_hasattr(&child, DW_AT_declaration);
        const char *name = is_definition || tag == DW_TAG_namespace ? dwarf_diename(&child) : NULL;
        if (!name)
            continue;
        uint64_t own = hash_text(hash, name);
        /* The nested types of a class that was seen before have been seen too. */
        bool is_new = !is_definition || map_get(&source->definition_indexes, own) == MAP_ABSENT;
        if (is_definition)
            add_definition(source, &child, own, entry_number(&child, DW_AT_byte_size));
        if (is_new && has_nested_types && depth < MAX_NESTING)
            add_definitions(source, &child, hash_text(own, "::"), depth + 1, true);
    }
}

static void add_definitions_of_unit(struct source *source, Dwarf_Die *unit)
{
    add_definitions(source, unit, HASH_SEED, 0, !is_c(unit));
}

const struct definition *index_find_definition(struct source *source, const char *name)
{
    if (!source->has_definitions) {
        Dwarf *shared = dwarf_getalt(source->dwarf);
        each_unit(source, source->dwarf, add_definitions_of_unit);
        each_unit(source, shared, add_definitions_of_unit);
    }
    source->has_definitions = true;
    uint32_t index = map_get(&source->definition_indexes, hash_text(HASH_SEED, name));
    return index == MAP_ABSENT || source->definitions.items[index].is_ambiguous
               ? NULL
               : &source->definitions.items[index];
}

static void add_scopes(struct debug_info *info, struct source *source, Dwarf_Die *parent,
                       const char *outer, size_t depth)
{
    uint32_t scope = MAP_ABSENT;
    EACH_CHILD (child, parent) {
        int tag = dwarf_tag(&child);
        if (!is_structure(tag) && tag != DW_TAG_namespace && tag != DW_TAG_variable)
            continue;
        if (scope == MAP_ABSENT) {
            const char *name = depth ? dwarf_diename(parent) : NULL;
            AUTO_FREE char *whole = concat(outer, *outer && name ? "::" : "", name, NULL);
            scope = names_intern(&info->names, whole);
        }
        if (depth)
            map_put(&source->scopes, (uintptr_t)child.addr, scope);
        if (depth < MAX_NESTING)
            add_scopes(info, source, &child, info->names.list.items[scope], depth + 1);
    }
}

const char *index_scope_of(struct debug_info *info, struct source *source, Dwarf_Die *entry)
{
    Dwarf_Die declared = *entry, unit;
    /* A nested class may be defined outside the class that declares it. */
    entry_follow(entry, DW_AT_specification, &declared);
    if (!dwarf_diecu(&declared, &unit, NULL, NULL) || is_c(&unit))
        return "";
    if (map_get(&source->scanned_units, (uintptr_t)unit.addr) == MAP_ABSENT) {
        map_put(&source->scanned_units, (uintptr_t)unit.addr, 0);
        add_scopes(info, source, &unit, "", 0);
    }
    uint32_t scope = map_get(&source->scopes, (uintptr_t)declared.addr);
    return scope == MAP_ABSENT ? "" : info->names.list.items[scope];
}
