/* A sorted table of each module's symbols. libdw's own lookup is a linear search. */
#include <sys/mman.h>

#include "symbols/demangle.h"
#include "symbols/module_symbols.h"
#include "symbols/symbols.h"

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

/* If a symbol starts inside an earlier one, only its part after that symbol is kept. */
static void fill_table(candidate_list *candidates, symbol_table *table)
{
    VECTOR_SORT(candidates, compare_candidates);
    VECTOR_RESERVE(table, candidates->count);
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

static void load_sections(const struct module *module, struct module_symbols *symbols)
{
    GElf_Addr bias;
    GElf_Shdr header;
    size_t names;
    candidate_list sections = {0};
    Elf *elf = dwfl_module_getelf(symbols->handle, &bias);
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        uint64_t start = name ? module->bias + header.sh_addr : 0;
        if (name && (header.sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC)
            VECTOR_PUSH(&sections,
                        (struct candidate){{{start, start + header.sh_size}, .name = name}, false});
    }
    fill_table(&sections, &symbols->sections);
}

/* libelf maps the file, and each page that has been read stays resident. */
static void release_raw_symbols(const struct module *module)
{
    GElf_Addr bias;
    GElf_Shdr header;
    size_t size, page = native_page_bytes();
    Elf *elf = module->fd >= 0 ? dwfl_module_getelf(module->symbols->handle, &bias) : NULL;
    char *file =
        elf && origin_find_section(elf, ".symtab", &header) ? elf_rawfile(elf, &size) : NULL;
    /* A file that libelf could not map is a copy in memory from malloc, which must stay. */
    if (!file || (uintptr_t)file % page || header.sh_offset > size ||
        header.sh_size > size - header.sh_offset)
        return;
    uint64_t start = align_up(header.sh_offset, page);
    uint64_t end = align_down(header.sh_offset + header.sh_size, page);
    if (start < end)
        madvise(file + start, end - start, MADV_DONTNEED);
}

static struct module_symbols *load(struct module *module)
{
    struct module_symbols *symbols = symbols_open(module);
    if (symbols->tables_built || !symbols->handle)
        return symbols;
    symbols->tables_built = true;
    candidate_list plain = {0}, thread_local = {0};
    int count = dwfl_module_getsymtab(symbols->handle);
    const char *file = NULL; /* the local symbols of each source file follow its name */
    for (int i = 1; i < count; i++) {
        GElf_Sym entry;
        GElf_Addr address;
        const char *name =
            dwfl_module_getsym_info(symbols->handle, i, &entry, &address, NULL, NULL, NULL);
        if (name && GELF_ST_TYPE(entry.st_info) == STT_FILE)
            file = *name ? lbasename(name) : NULL;
        if (!name || !*name || !entry.st_size || entry.st_shndx == SHN_UNDEF)
            continue;
        bool local = GELF_ST_BIND(entry.st_info) == STB_LOCAL;
        bool is_tls = GELF_ST_TYPE(entry.st_info) == STT_TLS;
        uint64_t start = is_tls ? entry.st_value : address;
        bool is_static = local && GELF_ST_TYPE(entry.st_info) != STT_FUNC;
        struct candidate candidate = {
            {{start, start + entry.st_size}, name, is_static ? file : NULL}, local};
        symbols->has_locals |= local;
        if (is_tls)
            VECTOR_PUSH(&thread_local, candidate);
        else if (range_contains(module->range, start))
            VECTOR_PUSH(&plain, candidate);
    }
    release_raw_symbols(module);
    load_sections(module, symbols);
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

static bool is_variable(const struct module *module, const struct symbol *symbol)
{
    const struct module_segment *segment = module_segment_at(module, symbol->range.start);
    /* Vtables and type information are the bulk of a C++ program's data symbols. */
    return segment && segment->writable && !starts_with(symbol->name, "_ZT");
}

static char *name_with_file(const char *name, const struct symbol *symbol)
{
    return concat(name, " (", symbol->file ? symbol->file : "", ")", NULL);
}

static uint64_t *count_of_name(struct module_symbols *symbols, const char *name)
{
    uint32_t number = names_intern(&symbols->variable_names, name);
    if (number == symbols->variable_counts.count)
        VECTOR_PUSH(&symbols->variable_counts, 0);
    return &symbols->variable_counts.items[number];
}

static void count_variable(struct module_symbols *symbols, const struct symbol *symbol)
{
    AUTO_FREE char *name = demangle_symbol(symbol->name), *longer = name_with_file(name, symbol);
    ++*count_of_name(symbols, name);
    ++*count_of_name(symbols, longer);
}

char *symbols_variable_name(struct module *module, const struct symbol *symbol)
{
    struct module_symbols *symbols = load(module);
    if (!symbols->variables_counted) {
        symbols->variables_counted = true;
        VECTOR_EACH (each, &symbols->table)
            if (is_variable(module, each))
                count_variable(symbols, each);
        VECTOR_EACH (each, &symbols->thread_locals)
            count_variable(symbols, each);
    }
    AUTO_FREE char *name = demangle_symbol(symbol->name), *longer = name_with_file(name, symbol);
    if (*count_of_name(symbols, name) <= 1)
        return xstrdup(name);
    if (*count_of_name(symbols, longer) == 1)
        return xstrdup(symbol->file ? longer : name);
    uint64_t start = symbol->range.start;
    return format_text("%s (0x%" PRIx64 ")", name,
                       range_contains(module->range, start) ? start - module->bias : start);
}

static char *name_symbol(struct module *module, const struct symbol *symbol)
{
    return is_variable(module, symbol) ? symbols_variable_name(module, symbol)
                                       : demangle_symbol(symbol->name);
}

uint64_t symbols_lookup(struct module *module, const char *name)
{
    const symbol_table *table = &load(module)->table;
    /* Demangling is slow. A mangled name contains its last part unchanged, so check that first. */
    const char *last = strrchr(name, ':') ? strrchr(name, ':') + 1 : name;
    AUTO_FREE char *last_part = xstrndup(last, strcspn(last, " "));
    uint64_t first_alike = 0;
    VECTOR_EACH (symbol, table) {
        if (!strstr(symbol->name, last_part))
            continue;
        AUTO_FREE char *readable = name_symbol(module, symbol),
                       *plain = demangle_symbol(symbol->name);
        if (strcmp(readable, name) == 0)
            return symbol->range.start;
        if (!first_alike && (strcmp(symbol->name, name) == 0 || strcmp(plain, name) == 0))
            first_alike = symbol->range.start;
    }
    return first_alike;
}

struct symbol symbols_section_at(struct module *module, uint64_t address)
{
    const symbol_table *sections = &load(module)->sections;
    const struct symbol *section = RANGE_FIND(sections, address);
    return section ? *section : (struct symbol){0};
}

struct symbol symbols_section_named(struct module *module, const char *name)
{
    const symbol_table *sections = &load(module)->sections;
    VECTOR_EACH (section, sections)
        if (strcmp(section->name, name) == 0)
            return *section;
    return (struct symbol){0};
}

char *symbols_describe(struct module *module, uint64_t address)
{
    const struct symbol *symbol = symbols_at(module, address);
    if (!symbol)
        return format_text("%s+0x%" PRIx64, module->name, address - module->bias);
    AUTO_FREE char *name = name_symbol(module, symbol);
    uint64_t offset = address - symbol->range.start;
    return offset ? format_text("%s!%s+0x%" PRIx64, module->name, name, offset)
                  : format_text("%s!%s", module->name, name);
}
