/* Finds the separate debug file of a module. */
#ifndef SYMBOLS_DEBUG_FILE_H
#define SYMBOLS_DEBUG_FILE_H

#include <libelf.h>

struct module;

/*
 * ELF is the module's own file. This searches the user's directories, the target's root (by build
 * id and by debuglink), this machine (by build id), and debuginfod. libdwfl's own search by path is
 * not used, because it ignores namespaces. The module keeps the descriptor, which may be -1.
 */
int debug_file_open(struct module *module, Elf *elf);

/* The file that dwz shares between modules, or -1. The caller closes it. */
int debug_file_open_shared(struct module *module, const char *path, const char *build_id);

#endif
