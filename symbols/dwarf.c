/* Opens a module's DWARF, within the memory budget. */
#include "base/text.h"
#include "symbols/debug_file.h"
#include "symbols/module_symbols.h"
#include "symbols/symbols.h"

/* libdw keeps tables of lines and abbreviations in memory from malloc. They came to a fifth of
 * .debug_info at most. The budget has a reserve for a part of them. */
enum { TABLES_DIVISOR = 5 };
#define RESERVED_FOR_TABLES (8 * MIB)

static void open_file(struct module_symbols *symbols, Elf *elf, struct dwarf_file *file)
{
    uint64_t size = expand_info_size(elf);
    if (size / TABLES_DIVISOR <= MIN(budgeted_room(), UINT64_MAX / 2) + RESERVED_FOR_TABLES &&
        expand_sections(elf, &file->expansion))
        file->dwarf =
            dwarf_begin_elf(file->expansion.elf ? file->expansion.elf : elf, DWARF_C_READ, NULL);
    else
        symbols->is_over_budget = true;
}

/* The file that has the module's DWARF, or NULL. */
static Elf *find_file(struct module *module)
{
    struct module_symbols *symbols = symbols_open(module);
    GElf_Addr bias;
    Elf *elf = symbols->handle ? dwfl_module_getelf(symbols->handle, &bias) : NULL;
    if (!elf || expand_info_size(elf))
        return elf;
    if (!symbols->own.elf)
        symbols->own.elf = elf_begin(debug_file_open(module, elf), ELF_C_READ_MMAP, NULL);
    return expand_info_size(symbols->own.elf) ? symbols->own.elf : NULL;
}

bool dwarf_file_exists(struct module *module)
{
    return find_file(module);
}

/* The file that dwz makes has the DWARF that several modules share, including most names. */
static void open_shared(struct module *module, Elf *elf)
{
    struct module_symbols *symbols = module->symbols;
    struct dwarf_file *shared = &symbols->shared;
    GElf_Shdr header;
    Elf_Scn *section = origin_find_section(elf, ".gnu_debugaltlink", &header);
    Elf_Data *link = section ? elf_rawdata(section, NULL) : NULL;
    /* It has a path, and then a build id. */
    size_t length = link && link->d_buf ? strnlen(link->d_buf, link->d_size) + 1 : 0;
    if (length && length + 2 <= link->d_size) {
        AUTO_FREE char *build_id = text_hex((uint8_t *)link->d_buf + length, link->d_size - length);
        symbols->shared_fd = debug_file_open_shared(module, link->d_buf, build_id);
        shared->elf = elf_begin(symbols->shared_fd, ELF_C_READ_MMAP, NULL);
    }
    if (shared->elf)
        open_file(symbols, shared->elf, shared);
    /* -1 tells libdw that the search failed. Otherwise it opens the path, of whatever build. */
    dwarf_setalt(symbols->own.dwarf, shared->dwarf ? shared->dwarf : (Dwarf *)-1);
}

Dwarf *dwarf_file_open(struct module *module)
{
    struct module_symbols *symbols = symbols_open(module);
    Elf *elf = symbols->is_dwarf_open ? NULL : find_file(module);
    symbols->is_dwarf_open = true;
    if (elf)
        open_file(symbols, elf, &symbols->own);
    if (elf && symbols->own.dwarf)
        open_shared(module, elf);
    return symbols->own.dwarf;
}

bool symbols_are_over_budget(const struct module *module)
{
    return module->symbols && module->symbols->is_over_budget;
}
