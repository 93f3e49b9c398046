/* Finds variables by address and structures by name. DWARF seldom comes with an index of either. */
#include "base/parallel.h"
#include "symbols/symbols.h"
#include "symbols/types/tables.h"

enum { MAX_NESTING = 64 };

/* The types of libc and of the JDK name nothing in the user's source, and take long to load. */
bool debug_info_covers(const struct debug_info *info, const struct module *module)
{
    return !symbols_is_standard_module(module) &&
           !(info->jdk_home && starts_with(module->path, info->jdk_home));
}

struct source *index_open(struct debug_info *info, struct module *module)
{
    if (!module)
        return NULL;
    struct source *source = &info->sources[module - info->modules->items];
    if (!source->is_open && debug_info_covers(info, module)) {
        source->module = module;
        source->dwarf = dwarf_file_open(module);
        source->bias = module->bias;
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
    map_deinit(&source->child_lists);
    VECTOR_DEINIT(&source->children);
}

bool index_is_structure(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool index_is_c(Dwarf_Die *unit)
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
    if (!entry_location(entry, DW_AT_location, &location) ||
        dwarf_formblock(&location, &block) != 0 || !block.length || block.data[0] == DW_OP_fbreg ||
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

static void add_variable(struct source *source, Dwarf_Die *entry)
{
    uint64_t key = key_of_variable(entry);
    if (key) {
        map_put(&source->variable_indexes, key, (uint32_t)source->variables.count);
        VECTOR_PUSH(&source->variables, *entry);
    }
}

// NOLINTBEGIN(misc-no-recursion): scopes nest, down to MAX_NESTING
static void add_static_locals(struct source *source, Dwarf_Die *parent, size_t depth)
{
    EACH_CHILD (child, parent) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variable)
            add_variable(source, &child);
        else if (depth < MAX_NESTING && tag == DW_TAG_lexical_block)
            add_static_locals(source, &child, depth + 1);
    }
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

/* Each unit repeats most entries, and their long names are costly to read. The linker merges equal
 * names, so the name's address stands for it. */
static bool is_repeated(struct source *source, uint64_t scope, const char *name, uint64_t size)
{
    uint64_t key = scope + (uintptr_t)name * UINT64_C(0x9e3779b97f4a7c15) + (size << 40);
    if (map_get(&source->seen, key) != MAP_ABSENT)
        return true;
    map_put(&source->seen, key, 0);
    return false;
}

struct place {
    uint64_t hash; /* of the scope's name with its "::" */
    size_t depth;
    bool is_c, is_class, is_standard;
};

static void add_entries(struct source *source, Dwarf_Die *parent, struct place place);

static void add_scope(struct source *source, Dwarf_Die *entry, struct place outer, bool is_class)
{
    Dwarf_Attribute attribute;
    Dwarf_Word size = 0;
    /* A declaration has no size. */
    if (is_class && dwarf_formudata(dwarf_attr(entry, DW_AT_byte_size, &attribute), &size) != 0)
        return;
    const char *name = dwarf_formstring(dwarf_attr(entry, DW_AT_name, &attribute));
    if (is_class && (!name || is_repeated(source, outer.hash, name, size)))
        return;
    /* index_scope_of leaves an anonymous namespace out too. */
    uint64_t own = name ? hash_text(outer.hash, name) : 0;
    if (is_class)
        add_definition(source, entry, own, size);
    if (!outer.is_c && outer.depth < MAX_NESTING)
        add_entries(source, entry,
                    (struct place){name ? hash_text(own, "::") : outer.hash, outer.depth + 1, false,
                                   is_class,
                                   outer.is_standard || (name && strcmp(name, "std") == 0)});
}

/* In C, many structures have only a typedef's name. */
static void add_typedef(struct source *source, Dwarf_Die *entry)
{
    Dwarf_Die target;
    if (dwarf_diename(entry) && entry_follow(entry, DW_AT_type, &target) &&
        index_is_structure(dwarf_tag(&target)) && !dwarf_diename(&target))
        add_definition(source, entry, hash_text(~HASH_SEED, dwarf_diename(entry)),
                       entry_number(&target, DW_AT_byte_size));
}

static void add_entries(struct source *source, Dwarf_Die *parent, struct place place)
{
    EACH_CHILD (child, parent) {
        int tag = dwarf_tag(&child);
        if (index_is_structure(tag) || tag == DW_TAG_namespace)
            add_scope(source, &child, place, tag != DW_TAG_namespace);
        else if (tag == DW_TAG_variable)
            add_variable(source, &child);
        else if (tag == DW_TAG_typedef && place.is_c)
            add_typedef(source, &child);
        else if (tag == DW_TAG_subprogram && !place.is_class && !place.is_standard)
            add_static_locals(source, &child, 0);
    }
}
// NOLINTEND(misc-no-recursion)

static void add_unit(struct source *source, Dwarf_Die *unit)
{
    add_entries(source, unit, (struct place){HASH_SEED, .is_c = index_is_c(unit)});
}

static void build_index(struct source *source)
{
    if (source->is_indexed || !source->dwarf)
        return;
    source->is_indexed = true;
    each_unit(source, source->dwarf, add_unit);
    each_unit(source, dwarf_getalt(source->dwarf), add_unit);
    map_deinit(&source->seen);
}

static void open_and_index(void *context, size_t index)
{
    struct debug_info *info = context;
    struct source *source = &info->sources[index];
    if (source->is_wanted && index_open(info, &info->modules->items[index]))
        build_index(source);
}

void debug_info_want(struct debug_info *info, struct module *module)
{
    if (module && debug_info_covers(info, module))
        info->sources[module - info->modules->items].is_wanted = dwarf_file_exists(module);
}

void debug_info_index(struct debug_info *info)
{
    size_t count = 0;
    for (size_t i = 0; i < info->modules->count; i++)
        count += info->sources[i].is_wanted;
    if (count > 1)
        parallel_for(info->modules->count, open_and_index, info);
}

bool index_find_variable(struct source *source, uint64_t key, Dwarf_Die *out)
{
    build_index(source);
    uint32_t index = map_get(&source->variable_indexes, key);
    if (index != MAP_ABSENT)
        *out = source->variables.items[index];
    return index != MAP_ABSENT;
}

const struct definition *index_find_definition(struct source *source, const char *name)
{
    build_index(source);
    uint32_t index = map_get(&source->definition_indexes, hash_text(HASH_SEED, name));
    return index == MAP_ABSENT || source->definitions.items[index].is_ambiguous
               ? NULL
               : &source->definitions.items[index];
}
