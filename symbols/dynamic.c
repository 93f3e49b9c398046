#include "symbols/dynamic.h"

#include <elf.h>

#include "base/processor.h"

enum { MAX_ENTRIES = 1024, MAX_NAME = 96, MAX_CHAIN = 4096, MAX_TABLE_ENTRIES = 1 << 20 };

static uint64_t tag_value(const struct module *module, int64_t tag)
{
    Elf64_Dyn entry;
    for (size_t i = 0; i < MIN(range_size(module->dynamic) / sizeof entry, MAX_ENTRIES); i++) {
        if (!memory_read(module->memory, module->dynamic.start + i * sizeof entry, sizeof entry,
                         &entry) ||
            entry.d_tag == DT_NULL)
            break;
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    }
    return 0;
}

/* glibc's loader relocates these entries in place; musl's does not. */
static uint64_t tag_address(const struct module *module, int64_t tag)
{
    uint64_t value = tag_value(module, tag);
    return !value || range_contains(module->range, value) ? value : value + module->bias;
}

struct lookup {
    const struct module *module;
    uint64_t symbols, strings;
    const char *name;
};

static struct lookup lookup_begin(const struct module *module, const char *name)
{
    return (struct lookup){module, tag_address(module, DT_SYMTAB), tag_address(module, DT_STRTAB),
                           name};
}

static bool symbol_matches(const struct lookup *lookup, uint64_t index, Elf64_Sym *symbol)
{
    const struct memory *memory = lookup->module->memory;
    char name[MAX_NAME];
    size_t size = strlen(lookup->name) + 1;
    return size <= sizeof name &&
           memory_read(memory, lookup->symbols + index * sizeof *symbol, sizeof *symbol, symbol) &&
           memory_read(memory, lookup->strings + symbol->st_name, size, name) &&
           memcmp(name, lookup->name, size) == 0;
}

static uint32_t read_entry(const struct module *module, uint64_t table, uint64_t index)
{
    uint32_t value;
    return memory_read(module->memory, table + index * sizeof value, sizeof value, &value) ? value
                                                                                           : 0;
}

/* The symbol indexes that may hold NAME: one chain with DT_GNU_HASH, or all with DT_HASH. */
static struct range candidates(const struct module *module, const char *name)
{
    uint64_t table = tag_address(module, DT_GNU_HASH);
    if (!table) {
        table = tag_address(module, DT_HASH);
        uint64_t count = table ? read_entry(module, table, 1) : 0;
        return (struct range){0, MIN(count, MAX_TABLE_ENTRIES)};
    }
    uint32_t hash = 5381, bucket_count = read_entry(module, table, 0);
    for (; *name; name++)
        hash = hash * 33 + (uint8_t)*name;
    uint64_t buckets = table + 16 + UINT64_C(8) * read_entry(module, table, 2);
    uint64_t first = bucket_count ? read_entry(module, buckets, hash % bucket_count) : 0;
    if (!first)
        return (struct range){0};
    uint64_t link = bucket_count + first - read_entry(module, table, 1), length = 1;
    while (length < MAX_CHAIN && !(read_entry(module, buckets, link + length - 1) & 1))
        length++;
    return (struct range){first, first + length};
}

uint64_t dynamic_export(const struct module *module, const char *name)
{
    struct lookup lookup = lookup_begin(module, name);
    struct range indexes = candidates(module, name);
    Elf64_Sym symbol;
    for (uint64_t i = indexes.start; i < indexes.end; i++)
        if (symbol_matches(&lookup, i, &symbol) && symbol.st_shndx != SHN_UNDEF)
            return module->bias + symbol.st_value;
    return 0;
}

bool dynamic_imports(const struct module *module, const char *name)
{
    struct lookup lookup = lookup_begin(module, name);
    /* DT_GNU_HASH leaves out the imports, which come first, unless the module takes the address. */
    uint64_t table = tag_address(module, DT_GNU_HASH);
    struct range parts[] = {{0, table ? MIN(read_entry(module, table, 1), MAX_TABLE_ENTRIES) : 0},
                            candidates(module, name)};
    Elf64_Sym symbol;
    for (size_t part = 0; part < ARRAY_SIZE(parts); part++)
        for (uint64_t i = parts[part].start; i < parts[part].end; i++)
            if (symbol_matches(&lookup, i, &symbol) && symbol.st_shndx == SHN_UNDEF)
                return true;
    return false;
}

uint64_t dynamic_binding(const struct module *module, const char *name)
{
    struct lookup lookup = lookup_begin(module, name);
    uint64_t table = tag_address(module, DT_RELA);
    uint64_t size = MIN(tag_value(module, DT_RELASZ), MAX_TABLE_ENTRIES * sizeof(Elf64_Rela));
    Elf64_Rela relocation;
    Elf64_Sym symbol;
    /* A JUMP_SLOT may not be bound yet, but a GLOB_DAT always is. */
    for (uint64_t at = 0;
         at < size && memory_read(module->memory, table + at, sizeof relocation, &relocation);
         at += sizeof relocation)
        if (ELF64_R_TYPE(relocation.r_info) == processor_of(module->memory)->data_relocation &&
            symbol_matches(&lookup, ELF64_R_SYM(relocation.r_info), &symbol))
            return memory_word(module->memory, module->bias + relocation.r_offset);
    return 0;
}
