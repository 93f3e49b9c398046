#include "inspector/ownership/types.h"

#include "symbols/demangle.h"
#include "symbols/symbols.h"

enum { MAX_TYPE_NAME = 2048, MIN_STRING = 8, MAX_STRING_CHECKED = 256 };

struct types *types_create(const struct snapshot *snapshot)
{
    struct types *types = xcalloc(1, sizeof *types);
    types->snapshot = snapshot;
    /* In the order of the constants. None of these can be a class's name but "string". */
    names_intern(&types->names, "");
    names_intern(&types->names, "string");
    names_intern(&types->names, "anonymous mapping");
    names_intern(&types->names, "mapped file");
    uint64_t end = 0;
    VECTOR_EACH (part, &snapshot->modules.parts) {
        if (end && part->pages.start - end > range_size(types->no_modules))
            types->no_modules = (struct range){end, part->pages.start};
        end = part->pages.end;
    }
    return types;
}

void types_destroy(struct types *types)
{
    if (!types)
        return;
    names_deinit(&types->names);
    map_deinit(&types->by_vtable);
    VECTOR_DEINIT(&types->of_blocks);
    map_deinit(&types->block_type_numbers);
    map_deinit(&types->classes);
    map_deinit(&types->containers);
    free(types);
}

const char *types_name(const struct types *types, uint32_t type)
{
    return type == TYPE_NONE ? NULL : types->names.list.items[type];
}

/* Before a vtable's functions come the offset within the whole object, and the type_info. */
char *types_name_vtable(const struct snapshot *snapshot, uint64_t pointer)
{
    struct module *module = module_at(&snapshot->modules, pointer);
    const struct memory *memory = &snapshot->memory;
    struct {
        uint64_t offset, type_info;
    } prefix;
    struct {
        uint64_t vtable, name;
    } type_info;
    if (!module || !memory_read(memory, pointer - sizeof prefix, sizeof prefix, &prefix) ||
        prefix.offset)
        return NULL;
    /* Built with -fno-rtti, it has only its symbol to go by. */
    if (!prefix.type_info) {
        const struct symbol *symbol = symbols_at(module, pointer);
        return symbol && starts_with(symbol->name, "_ZTV") ? demangle_class(symbol->name + 4)
                                                           : NULL;
    }
    char name[MAX_TYPE_NAME];
    const struct mapping *runtime;
    if (!memory_read(memory, prefix.type_info, sizeof type_info, &type_info) ||
        !module_at(&snapshot->modules, prefix.type_info) ||
        !(runtime = RANGE_FIND(&snapshot->mappings, type_info.vtable)) ||
        runtime->type != MAPPING_FILE || !module_at(&snapshot->modules, type_info.name) ||
        !memory_read_string(memory, type_info.name, sizeof name, name))
        return NULL;
    return demangle_class(name);
}

/*
 * make_shared puts the object inside its control block, whose own name hides the one that counts.
 */
static char *unwrap_shared(const char *name)
{
    static const char *const wrappers[] = {"std::_Sp_counted_ptr_inplace<",
                                           "std::__1::__shared_ptr_emplace<"};
    for (size_t i = 0; i < ARRAY_SIZE(wrappers); i++) {
        if (!starts_with(name, wrappers[i]))
            continue;
        const char *inner = name + strlen(wrappers[i]);
        int length = 0;
        for (int depth = 0; inner[length] && (depth || inner[length] != ','); length++)
            depth += (inner[length] == '<' || inner[length] == '(') -
                     (inner[length] == '>' || inner[length] == ')');
        return format_text("%.*s (make_shared)", length, inner);
    }
    return xstrdup(name);
}

uint32_t types_of_vtable(struct types *types, uint64_t pointer)
{
    struct module *module = pointer % 8 ? NULL : module_at(&types->snapshot->modules, pointer);
    if (!module)
        return TYPE_NONE;
    uint32_t type = map_get(&types->by_vtable, pointer);
    if (type == MAP_ABSENT) {
        AUTO_FREE char *class = types_name_vtable(types->snapshot, pointer);
        AUTO_FREE char *name = unwrap_shared(class ? class : "");
        type = names_intern(&types->names, name);
        map_put(&types->by_vtable, pointer, type);
    }
    return type;
}

/* Printable text that is not one character repeated, as a fill pattern would be. */
bool types_is_string(const uint8_t *bytes, uint64_t size)
{
    bool varies = false;
    uint64_t length = 0;
    for (; length < MIN(size, MAX_STRING_CHECKED) && bytes[length]; length++) {
        uint8_t byte = bytes[length];
        if ((byte < ' ' || byte > '~') && byte != '\t' && byte != '\n' && byte != '\r')
            return false;
        varies |= byte != bytes[0];
    }
    return varies && length >= MIN_STRING;
}

uint32_t types_of_bytes(struct types *types, const uint8_t *bytes, uint64_t size)
{
    uint64_t first = load_word(bytes);
    /* The top byte of an address is zero, and the first eight bytes of a string are not. */
    if (first >> 56)
        return types_is_string(bytes, size) ? TYPE_STRING : TYPE_NONE;
    return types_may_be_vtable(types, first) ? types_of_vtable(types, first) : TYPE_NONE;
}

uint32_t types_of_block(struct types *types, struct cursor *cursor, struct range block)
{
    uint64_t first;
    if (!cursor_read_word(cursor, block.start, &first))
        return TYPE_NONE;
    uint64_t size = range_size(range_intersect(block, cursor->extent.range));
    return size >= sizeof first && range_contains(cursor->extent.range, block.start)
               ? types_of_bytes(types, cursor_at(cursor, block.start), size)
               : types_of_bytes(types, (const uint8_t *)&first, 0);
}
