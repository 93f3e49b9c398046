/* Finds the separate debug file of a module. */
#ifndef SYMBOLS_DEBUG_FILE_H
#define SYMBOLS_DEBUG_FILE_H

#include <elfutils/libdwfl.h>

/*
 * libdwfl's find_debuginfo callback, with the module as *USERDATA. It searches the user's
 * directories, the target's root (by build id and by debuglink), this machine (by build id), and
 * debuginfod. libdwfl's own search by path is not used, because it ignores namespaces.
 */
int debug_file_find(Dwfl_Module *handle, void **userdata, const char *name, Dwarf_Addr base,
                    const char *file_name, const char *link, GElf_Word link_crc, char **found);

#endif
