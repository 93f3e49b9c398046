/* A sorted table of each module's symbols. libdw's own lookup is a linear search. */
#include "symbols/demangle.h"
#include "symbols/module_symbols.h"

struct candidate {
    struct symbol symbol;
    bool local;
};

typedef VECTOR(struct candidate) candidate_list;

/* Of the aliases at one address, the public name comes first: "read", not "__libc_read". */
static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *first = left, *second = right;
    const char *first_name = first->symbol.name, *second_name = second->symbol.name;
    int order = COMPARE(first->symbol.range.start, second->symbol.range.start);
    if (!order)
        order = COMPARE(second->symbol.range.end, first->symbol.range.end);
    if (!order)
        order = COMPARE(first->local, second->local);
    if (!order)
        order = COMPARE(strspn(first_name, "_"), strspn(second_name, "_"));
    if (!order)
        order = COMPARE(strchr(first_name, '@') != NULL, strchr(second_name, '@') != NULL);
    if (!order)
        order = COMPARE(strlen(first_name), strlen(second_name));
    return order ? order : strcmp(first_name, second_name);
}

/* A symbol that starts inside an earlier one keeps only what lies beyond it. */
static void fill_table(candidate_list *candidates, symbol_table *table)
{
    VECTOR_SORT(candidates, compare_candidates);
    uint64_t covered = 0;
    VECTOR_EACH (candidate, candidates) {
        struct symbol symbol = candidate->symbol;
        symbol.range.start = MAX(symbol.range.start, covered);
        if (symbol.range.start < symbol.range.end) {
            VECTOR_PUSH(table, symbol);
            covered = symbol.range.end;
        }
    }
    VECTOR_DEINIT(candidates);
}

static struct module_symbols *load(struct module *module)
{
    struct module_symbols *symbols = module_symbols_get(module);
    if (symbols->tables_built || !symbols->handle)
        return symbols;
    symbols->tables_built = true;
    candidate_list plain = {0}, thread_local = {0};
    int count = dwfl_module_getsymtab(symbols->handle);
    for (int i = 1; i < count; i++) {
        GElf_Sym entry;
        GElf_Addr address;
        const char *name =
            dwfl_module_getsym_info(symbols->handle, i, &entry, &address, NULL, NULL, NULL);
        if (!name || !*name || !entry.st_size || entry.st_shndx == SHN_UNDEF)
            continue;
        bool local = GELF_ST_BIND(entry.st_info) == STB_LOCAL;
        bool is_tls = GELF_ST_TYPE(entry.st_info) == STT_TLS;
        uint64_t start = is_tls ? entry.st_value : address;
        struct candidate candidate = {{{start, start + entry.st_size}, name}, local};
        symbols->has_locals |= local;
        if (is_tls)
            VECTOR_PUSH(&thread_local, candidate);
        else if (range_contains(module->range, start))
            VECTOR_PUSH(&plain, candidate);
    }
    fill_table(&plain, &symbols->table);
    fill_table(&thread_local, &symbols->thread_locals);
    return symbols;
}

const struct symbol *symbols_at(struct module *module, uint64_t address)
{
    const symbol_table *table = &load(module)->table;
    return RANGE_FIND(table, address);
}

const struct symbol *symbols_from(struct module *module, uint64_t address)
{
    const symbol_table *table = &load(module)->table;
    size_t index = RANGE_SEARCH(table, address);
    return index < table->count ? &table->items[index] : NULL;
}

const struct symbol *symbols_thread_local_at(struct module *module, uint64_t offset)
{
    const symbol_table *table = &load(module)->thread_locals;
    return RANGE_FIND(table, offset);
}

uint64_t symbols_lookup(struct module *module, const char *name)
{
    const symbol_table *table = &load(module)->table;
    /* Demangling every symbol is slow, and a mangled name holds its last part unchanged. */
    const char *last_part = strrchr(name, ':') ? strrchr(name, ':') + 1 : name;
    VECTOR_EACH (symbol, table) {
        if (!strstr(symbol->name, last_part))
            continue;
        AUTO_FREE char *readable = demangle_symbol(symbol->name);
        if (strcmp(symbol->name, name) == 0 || strcmp(readable, name) == 0)
            return symbol->range.start;
    }
    return 0;
}

/* Finds a section by NAME or, if that is NULL, by ADDRESS. Returns its name. */
static const char *find_section(Elf *elf, const char *name, uint64_t address, GElf_Shdr *header)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *found =
            gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (found && (name ? strcmp(found, name) == 0
                           : (header->sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC &&
                                 address - header->sh_addr < header->sh_size))
            return found;
    }
    return NULL;
}

static Elf *main_file(struct module *module)
{
    Dwfl_Module *handle = module_symbols_get(module)->handle;
    GElf_Addr bias;
    return handle ? dwfl_module_getelf(handle, &bias) : NULL;
}

static struct symbol section_symbol(struct module *module, const char *name, uint64_t address)
{
    GElf_Shdr header;
    name = find_section(main_file(module), name, address - module->bias, &header);
    if (!name)
        return (struct symbol){{0}, NULL};
    uint64_t start = module->bias + header.sh_addr;
    return (struct symbol){{start, start + header.sh_size}, name};
}

struct symbol symbols_section_at(struct module *module, uint64_t address)
{
    return section_symbol(module, NULL, address);
}

struct symbol symbols_section_named(struct module *module, const char *name)
{
    return section_symbol(module, name, 0);
}

char *symbols_describe(struct module *module, uint64_t address)
{
    const struct symbol *symbol = symbols_at(module, address);
    if (!symbol)
        return format_text("%s+0x%" PRIx64, module->name, address - module->bias);
    AUTO_FREE char *name = demangle_symbol(symbol->name);
    uint64_t offset = address - symbol->range.start;
    return offset ? format_text("%s!%s+0x%" PRIx64, module->name, name, offset)
                  : format_text("%s!%s", module->name, name);
}

/* Whether the file has DWARF, found without the cost of decompressing it. */
static bool has_dwarf(Elf *elf, const char **problem)
{
    enum { COMPRESSED_WITH_ZSTD = 2 };
    GElf_Shdr header;
    if (!find_section(elf, ".debug_info", 0, &header) &&
        !find_section(elf, ".zdebug_info", 0, &header))
        return false;
    Elf_Scn *section = gelf_offscn(elf, header.sh_offset);
    GElf_Chdr compression;
    if ((header.sh_flags & SHF_COMPRESSED) && gelf_getchdr(section, &compression) &&
        compression.ch_type == COMPRESSED_WITH_ZSTD && elf_compress(section, 0, 0) < 0) {
        *problem = "its debug sections are compressed with zstd, which needs elfutils 0.189";
        return false;
    }
    return true;
}

struct symbols_origin symbols_origin(struct module *module)
{
    struct module_symbols *symbols = load(module);
    struct symbols_origin origin = {.source = "none", .count = symbols->table.count};
    Elf *elf = main_file(module), *symbols_file = NULL;
    origin.has_lines = has_dwarf(elf, &origin.problem);
    if (symbols->handle && !origin.has_lines && !origin.problem) {
        GElf_Sym entry;
        GElf_Addr value;
        dwfl_module_getsym_info(symbols->handle, 1, &entry, &value, NULL, &symbols_file, NULL);
        /* A module that has its own symbol table may still have its lines elsewhere. */
        origin.has_lines = symbols->debug_file
                               ? has_dwarf(symbols_file, &origin.problem)
                               : dwfl_module_getdwarf(symbols->handle, &value) != NULL;
    }
    GElf_Shdr header;
    if (symbols->debug_file)
        origin.source = ends_with(symbols->debug_file, "/debuginfo") ? "debuginfod" : "debug file";
    else if (find_section(elf, ".symtab", 0, &header))
        origin.source = "symtab";
    else if (symbols->has_locals && find_section(elf, ".gnu_debugdata", 0, &header))
        origin.source = "minidebuginfo";
    else if (origin.count)
        origin.source = "dynsym";
    origin.debug_file = symbols->debug_file;
    origin.problem = origin.problem ? origin.problem : symbols->problem;
    return origin;
}
