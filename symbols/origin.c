/* Finds where a module's names come from, and why better names are not available. */
#include "symbols/module_symbols.h"
#include "symbols/symbols.h"

static Elf_Scn *find_section(Elf *elf, const char *name, GElf_Shdr *header)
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

/* Whether the file has DWARF. This avoids the cost of decompressing it. */
static bool has_dwarf(Elf *elf, const char **problem)
{
    enum { COMPRESSED_WITH_ZSTD = 2 };
    GElf_Shdr header;
    Elf_Scn *section = find_section(elf, ".debug_info", &header);
    if (!section)
        return find_section(elf, ".zdebug_info", &header);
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
    symbols_from(module, 0); /* loads the tables */
    struct module_symbols *symbols = module->symbols;
    if (symbols->origin.source)
        return symbols->origin;
    GElf_Addr bias;
    struct symbols_origin origin = {.source = "none", .count = symbols->table.count};
    Elf *elf = symbols->handle ? dwfl_module_getelf(symbols->handle, &bias) : NULL,
        *symbols_file = NULL;
    origin.has_lines = has_dwarf(elf, &origin.problem);
    if (symbols->handle && !origin.has_lines && !origin.problem) {
        GElf_Sym entry;
        GElf_Addr value;
        dwfl_module_getsym_info(symbols->handle, 1, &entry, &value, NULL, &symbols_file, NULL);
        /* A module with its own symbol table may still have its lines in a debug file. */
        origin.has_lines = symbols->debug_file
                               ? has_dwarf(symbols_file, &origin.problem)
                               : dwfl_module_getdwarf(symbols->handle, &value) != NULL;
    }
    GElf_Shdr header;
    if (symbols->debug_file)
        origin.source = ends_with(symbols->debug_file, "/debuginfo") ? "debuginfod" : "debug file";
    else if (find_section(elf, ".symtab", &header))
        origin.source = "symtab";
    else if (symbols->has_locals && find_section(elf, ".gnu_debugdata", &header))
        origin.source = "minidebuginfo";
    else if (origin.count)
        origin.source = "dynsym";
    origin.debug_file = symbols->debug_file;
    origin.problem = origin.problem ? origin.problem : symbols->problem;
    return symbols->origin = origin;
}
