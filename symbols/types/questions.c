/* The questions that others ask. Each answer is kept. */
#include "symbols/types/tables.h"

/* The JVM is at lib/server/libjvm.so below it, or in JDK 8 at lib/amd64/server/libjvm.so. */
static char *find_jdk_home(const module_list *modules)
{
    VECTOR_EACH (module, modules) {
        const char *last = NULL;
        for (const char *at = module->path; (at = strstr(at, "/lib/")); at++)
            last = at;
        if (strcmp(module->name, "libjvm.so") == 0)
            return last ? xstrndup(module->path, last + 1 - module->path) : xstrdup(module->path);
    }
    return NULL;
}

struct debug_info *debug_info_create(const module_list *modules)
{
    static const struct debug_type unknown = {.scope = "", .name = ""};
    struct debug_info *info = xcalloc(1, sizeof *info);
    info->modules = modules;
    info->jdk_home = find_jdk_home(modules);
    info->sources = xcalloc(modules->count, sizeof *info->sources);
    VECTOR_PUSH(&info->slots,
                (struct type_slot){.type = xmemdup(&unknown, sizeof unknown, sizeof unknown)});
    return info;
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    for (size_t i = 0; i < info->modules->count; i++)
        index_close(&info->sources[i]);
    VECTOR_EACH (slot, &info->slots)
        if (slot->type && slot->type->number != (size_t)(slot - info->slots.items))
            slot->type = NULL;
    VECTOR_EACH (slot, &info->slots) {
        if (!slot->type)
            continue;
        VECTOR_DEINIT(&slot->type->members);
        VECTOR_DEINIT(&slot->type->parameters);
        free(slot->type);
    }
    VECTOR_EACH (variable, &info->variables)
        free(*variable);
    VECTOR_EACH (list, &info->locals) {
        VECTOR_EACH (local, list)
            VECTOR_DEINIT(&local->pieces);
        VECTOR_DEINIT(list);
    }
    for (size_t i = 0; i < ASK_COUNT; i++)
        map_deinit(&info->answers[i]);
    VECTOR_DEINIT(&info->slots);
    VECTOR_DEINIT(&info->variables);
    VECTOR_DEINIT(&info->locals);
    map_deinit(&info->slot_numbers);
    map_deinit(&info->equal_types);
    names_deinit(&info->names);
    free(info->jdk_home);
    free(info->sources);
    free(info);
}

bool debug_info_has_any(struct debug_info *info, struct module *program)
{
    bool has_any = info->slots.count > 1 || index_open(info, program);
    for (size_t i = 0; i < info->modules->count; i++)
        has_any |= info->sources[i].dwarf != NULL;
    return has_any;
}

const struct debug_type *debug_type_at(struct debug_info *info, uint32_t number)
{
    return read_type(info, number < info->slots.count ? number : 0);
}

/* Rust's thread_local! and lazy_static! put a variable of their own in a scope of the user's name.
 */
static const char *name_variable(struct debug_info *info, struct source *source, Dwarf_Die *entry)
{
    const char *name = dwarf_diename(entry) ? dwarf_diename(entry) : "";
    if (strcmp(name, "VAL") != 0 && strcmp(name, "LAZY") != 0 && strcmp(name, "__KEY") != 0 &&
        !starts_with(name, "__RUST_STD"))
        return names_keep(&info->names, name);
    AUTO_FREE char *scope = xstrdup(index_scope_of(info, source, entry));
    for (char *rest = scope, *part; (part = strsep(&rest, ":"));)
        if (*part && !part[strspn(part, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
            name = part;
    return names_keep(&info->names, name);
}

static const struct debug_variable *find_variable(struct debug_info *info, struct module *module,
                                                  uint64_t key)
{
    uint32_t index = map_get(&info->answers[ASK_VARIABLE], key);
    if (index != MAP_ABSENT)
        return info->variables.items[index];
    struct source *source = index_open(info, module);
    Dwarf_Die entry;
    if (!source ||
        !index_find_variable(source, key & THREAD_LOCAL_KEY ? key : key - source->bias, &entry))
        return NULL;
    struct debug_variable variable = {name_variable(info, source, &entry),
                                      read_type_of(info, source, &entry)};
    map_put(&info->answers[ASK_VARIABLE], key, (uint32_t)info->variables.count);
    VECTOR_PUSH(&info->variables, xmemdup(&variable, sizeof variable, sizeof variable));
    return info->variables.items[info->variables.count - 1];
}

const struct debug_variable *debug_global_at(struct debug_info *info, uint64_t address)
{
    struct module *module = module_at(info->modules, address);
    return module ? find_variable(info, module, address) : NULL;
}

const struct debug_variable *debug_thread_local_at(struct debug_info *info, struct module *module,
                                                   uint64_t offset)
{
    return find_variable(info, module, THREAD_LOCAL_KEY | offset);
}

static uint32_t remember(struct debug_info *info, enum question question, uint64_t key,
                         uint32_t answer)
{
    map_put(&info->answers[question], key, answer);
    return answer;
}

static uint32_t read_class_of(struct debug_info *info, struct source *source, Dwarf_Die *function)
{
    enum { MAX_ORIGINS = 4 };
    Dwarf_Die declared = *function, parameter, *parents = NULL;
    Dwarf_Attribute attribute;
    Dwarf_Die unit;
    if (dwarf_diecu(function, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Go)
        return read_add_slot(info, source, function);
    /* The type of `this` is quick to get. libdw finds an entry's parent by walking its unit. */
    if (entry_follow(function, DW_AT_object_pointer, &parameter))
        return debug_type_at(info, read_type_of(info, source, &parameter))->target;
    for (size_t i = 0; i < MAX_ORIGINS; i++)
        if (dwarf_attr(&declared, DW_AT_abstract_origin, &attribute) ||
            dwarf_attr(&declared, DW_AT_specification, &attribute))
            dwarf_formref_die(&attribute, &declared);
    uint32_t class =
        dwarf_getscopes_die(&declared, &parents) > 1 ? read_add_slot(info, source, &parents[1]) : 0;
    free(parents);
    return class;
}

uint32_t debug_class_of_function(struct debug_info *info, uint64_t address)
{
    uint32_t known = map_get(&info->answers[ASK_FUNCTION], address);
    if (known != MAP_ABSENT)
        return known;
    struct source *source = index_open(info, module_at(info->modules, address));
    struct scopes scopes;
    return remember(info, ASK_FUNCTION, address,
                    source && source_frames_find_scopes(source->module, address, &scopes)
                        ? read_class_of(info, source, &scopes.entries[0])
                        : 0);
}

uint32_t debug_class_named(struct debug_info *info, struct module *module, const char *name)
{
    uint64_t key = hash_text(HASH_SEED, name);
    uint32_t known = map_get(&info->answers[ASK_NAME], key);
    return known != MAP_ABSENT
               ? known
               : remember(info, ASK_NAME, key,
                          read_find_definition(info, index_open(info, module), name));
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static bool has_member_at(struct debug_info *info, const struct debug_type *type, uint32_t wanted,
                          uint64_t offset, size_t depth)
{
    enum { MAX_DEPTH = 4 };
    if (type->kind != DEBUG_STRUCTURE || depth == MAX_DEPTH)
        return false;
    VECTOR_EACH (member, &type->members) {
        if (member->offset > offset)
            continue;
        const struct debug_type *inner = debug_type_at(info, member->type);
        if (inner->number == wanted
                ? member->offset == offset
                : offset - member->offset < inner->size &&
                      has_member_at(info, inner, wanted, offset - member->offset, depth + 1))
            return true;
    }
    return false;
}

uint32_t debug_find_container(struct debug_info *info, uint32_t member, uint64_t offset,
                              struct range sizes)
{
    AUTO_FREE char *question =
        format_text("%u %" PRIu64 " %" PRIu64 " %" PRIu64, member, offset, sizes.start, sizes.end);
    uint64_t key = hash_text(HASH_SEED, question);
    uint32_t found = map_get(&info->answers[ASK_CONTAINER], key), count = 0;
    struct source *source = info->slots.items[member].source;
    if (found != MAP_ABSENT || !source)
        return found == MAP_ABSENT ? 0 : found;
    index_find_definition(source, ""); /* builds the index */
    VECTOR_EACH (definition, &source->definitions) {
        if (!range_contains(sizes, definition->size))
            continue;
        uint32_t number = read_add_slot(info, source, &definition->entry);
        if (has_member_at(info, debug_type_at(info, number), member, offset, 0)) {
            found = number;
            count++;
        }
    }
    return remember(info, ASK_CONTAINER, key, count == 1 ? found : 0);
}

const debug_local_list *debug_locals_at(struct debug_info *info, uint64_t pc)
{
    uint32_t index = map_get(&info->answers[ASK_LOCALS], pc);
    if (index == MAP_ABSENT) {
        struct source *source = index_open(info, module_at(info->modules, pc));
        debug_local_list locals = {0};
        if (source)
            locals_read(info, source, pc, &locals);
        index = remember(info, ASK_LOCALS, pc, (uint32_t)info->locals.count);
        VECTOR_PUSH(&info->locals, locals);
    }
    return &info->locals.items[index];
}
