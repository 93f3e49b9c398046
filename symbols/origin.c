/* Finds where a module's names come from, and why better names are not available. */
#include "symbols/module_symbols.h"
#include "symbols/symbols.h"

Elf_Scn *origin_find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *found =
            gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (found && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

struct symbols_origin symbols_origin(struct module *module)
{
    symbols_from(module, 0); /* loads the tables */
    struct module_symbols *symbols = module->symbols;
    if (symbols->origin.source)
        return symbols->origin;
    GElf_Addr bias;
    struct symbols_origin origin = {.source = "none", .count = symbols->table.count};
    Elf *elf = symbols->handle ? dwfl_module_getelf(symbols->handle, &bias) : NULL;
    origin.has_lines = dwarf_file_exists(module);
    GElf_Shdr header;
    if (symbols->debug_file)
        origin.source = ends_with(symbols->debug_file, "/debuginfo") ? "debuginfod" : "debug file";
    else if (origin_find_section(elf, ".symtab", &header))
        origin.source = "symtab";
    else if (symbols->has_locals && origin_find_section(elf, ".gnu_debugdata", &header))
        origin.source = "minidebuginfo";
    else if (origin.count)
        origin.source = "dynsym";
    origin.debug_file = symbols->debug_file;
    origin.problem = symbols->problem;
    return symbols->origin = origin;
}
