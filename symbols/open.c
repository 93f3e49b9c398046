/* Hands a module's file to libdw, or rebuilds one from the target's memory. */
#include <fcntl.h>
#include <stdio.h>

#include "symbols/debug_file.h"
#include "symbols/module_symbols.h"
#include "symbols/symbols.h"

#define MAX_MEMORY_IMAGE (256 * MIB)

/*
 * Rebuilds the file from the loaded segments. Pages that the snapshot lacks are filled with 0xff.
 * With zeros, libdw would follow a hash chain to the end of the file, in quadratic time.
 */
static Elf *image_from_memory(struct module *module)
{
    uint64_t size = 0;
    VECTOR_EACH (segment, &module->segments) {
        if (segment->file_offset > MAX_MEMORY_IMAGE || segment->file_size > MAX_MEMORY_IMAGE)
            return NULL;
        size = MAX(size, align_up(segment->file_offset + segment->file_size, MIN_PAGE_BYTES));
    }
    if (size < sizeof(Elf64_Ehdr))
        return NULL;
    char *image = module->symbols->memory_image = xcalloc(size, 1);
    VECTOR_EACH (segment, &module->segments) {
        for (uint64_t at = 0, length; at < segment->file_size; at += length) {
            uint64_t address = segment->range.start + at;
            length = MIN(segment->file_size - at, align_up(address + 1, MIN_PAGE_BYTES) - address);
            if (!memory_read(module->memory, address, length, image + segment->file_offset + at))
                memset(image + segment->file_offset + at, 0xff, length);
        }
    }
    /* Section headers are not loaded. Without them, libdw uses the dynamic segment. */
    Elf64_Ehdr *header = (Elf64_Ehdr *)image;
    header->e_shoff = 0;
    header->e_shnum = header->e_shstrndx = 0;
    return elf_memory(image, size);
}

static int find_elf(Dwfl_Module *handle, void **userdata, const char *name, Dwarf_Addr base,
                    char **file_name, Elf **elf)
{
    struct module *module = *userdata;
    if (module->fd >= 0)
        return fcntl(module->fd, F_DUPFD_CLOEXEC, 0);
    if (module->build_id && module->path[0] == '/') {
        /* This machine's build id directories, then debuginfod. */
        int fd = dwfl_build_id_find_elf(handle, userdata, name, base, file_name, elf);
        if (fd >= 0)
            return fd;
    }
    *elf = image_from_memory(module);
    return -1;
}

/* This makes libdw reject any file that it finds with a different build id. */
static void report_build_id(Dwfl_Module *handle, const char *hex)
{
    size_t size = strlen(hex) / 2;
    AUTO_FREE unsigned char *bytes = xmalloc(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    dwfl_module_report_build_id(handle, bytes, size, 0);
}

static int fetch(const char *build_id, bool is_debug_file, char **path)
{
    /* The empty path leaves only debuginfod for a debug file. debug_file.c searches the disk. */
    static char *nowhere = "";
    static const Dwfl_Callbacks anywhere = {0}, remote = {.debuginfo_path = &nowhere};
    Dwfl *dwfl = dwfl_begin(is_debug_file ? &remote : &anywhere);
    Dwfl_Module *handle = dwfl ? dwfl_report_module(dwfl, "", 0, MIN_PAGE_BYTES) : NULL;
    Elf *elf = NULL;
    int fd = -1;
    if (handle) {
        report_build_id(handle, build_id);
        fd = is_debug_file ? dwfl_standard_find_debuginfo(handle, NULL, "", 0, NULL, NULL, 0, path)
                           : dwfl_build_id_find_elf(handle, NULL, "", 0, path, &elf);
    }
    elf_end(elf);
    dwfl_end(dwfl);
    return fd;
}

int symbols_fetch_file(const char *build_id)
{
    AUTO_FREE char *path = NULL;
    return fetch(build_id, false, &path);
}

int symbols_fetch_debug_file(const char *build_id)
{
    /* libdw would load its client even without a server. With libcurl, that takes 8 MiB. */
    const char *servers = getenv("DEBUGINFOD_URLS");
    AUTO_FREE char *path = NULL;
    return servers && *servers ? fetch(build_id, true, &path) : -1;
}

/* libdwfl asks for it when the module has no symbol table. */
static int find_debuginfo(Dwfl_Module *handle, void **userdata, const char *name, Dwarf_Addr base,
                          const char *file_name, const char *link, GElf_Word link_crc, char **found)
{
    (void)name, (void)base, (void)file_name, (void)link, (void)link_crc, (void)found;
    GElf_Addr bias;
    int fd = debug_file_open(*userdata, dwfl_module_getelf(handle, &bias));
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

struct module_symbols *symbols_open(struct module *module)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = find_elf,
                                             .find_debuginfo = find_debuginfo};
    if (module->symbols)
        return module->symbols;
    struct module_symbols *symbols = module->symbols = xcalloc(1, sizeof *symbols);
    symbols->dwfl = dwfl_begin(&callbacks);
    if (!symbols->dwfl)
        return symbols;
    /* libdw computes the bias from this start address. */
    symbols->handle =
        dwfl_report_module(symbols->dwfl, module->name, module->aligned_start, module->range.end);
    if (symbols->handle) {
        void **userdata;
        dwfl_module_info(symbols->handle, &userdata, NULL, NULL, NULL, NULL, NULL, NULL);
        *userdata = module;
        if (module->build_id)
            report_build_id(symbols->handle, module->build_id);
    }
    dwfl_report_end(symbols->dwfl, NULL, NULL);
    return symbols;
}

Dwarf_CFI *symbols_unwind_table(struct module *module)
{
    struct module_symbols *symbols = symbols_open(module);
    Dwarf_Addr bias;
    if (symbols->is_unwind_table_open)
        return symbols->unwind_table;
    symbols->is_unwind_table_open = true;
    if (symbols->handle)
        symbols->unwind_table = dwfl_module_eh_cfi(symbols->handle, &bias);
    else if (!symbols->memory_image && (symbols->unwind_image = image_from_memory(module)))
        symbols->unwind_table = dwarf_getcfi_elf(symbols->unwind_image);
    return symbols->unwind_table;
}
