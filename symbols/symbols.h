/* From addresses in a module to names, and back. Strings live as long as the module. */
#ifndef SYMBOLS_SYMBOLS_H
#define SYMBOLS_SYMBOLS_H

#include "symbols/module.h"
#include "symbols/symbol.h"

/* For symbols/ and unwind/ only. Never NULL. Files are opened when libdw first needs them. */
struct module_symbols *symbols_open(struct module *module);

/* The symbol that covers ADDRESS, or NULL. A symbol that is only nearby is never returned. */
const struct symbol *symbols_at(struct module *module, uint64_t address);

/* The first symbol that ends after ADDRESS, or NULL. */
const struct symbol *symbols_from(struct module *module, uint64_t address);

/* The thread-local variable at OFFSET in the module's block, or NULL. */
const struct symbol *symbols_thread_local_at(struct module *module, uint64_t offset);

/*
 * The variable's name in the source. If the module has others of that name, its file or else its
 * address follows: "cache (images.c)". The caller frees it.
 */
char *symbols_variable_name(struct module *module, const struct symbol *symbol);

/* The address of the symbol with this name, as linked or demangled, or 0. */
uint64_t symbols_lookup(struct module *module, const char *name);

/* The section that holds ADDRESS. Its range is empty if the section is unknown. */
struct symbol symbols_section_at(struct module *module, uint64_t address);
struct symbol symbols_section_named(struct module *module, const char *name);

/* "module!symbol+0x10", or "module+0x1234" outside every symbol. The caller frees it. */
char *symbols_describe(struct module *module, uint64_t address);

/*
 * Returns the functions that are active at ADDRESS: first the inlined ones, innermost first, and
 * then the function that contains them. There is always at least one. The array is valid until the
 * next call for this module.
 */
size_t symbols_source_frames(struct module *module, uint64_t address,
                             const struct source_frame **frames);

/* Whether a function is of the standard library of C++ or Rust. Either argument may be NULL. */
bool symbols_is_standard(const char *function, const char *file);

/* Whether it is the loader, or the standard library of C, C++ or Rust. */
bool symbols_is_standard_module(const struct module *module);

struct symbols_origin symbols_origin(struct module *module);

/* Whether only the module's exported symbols have names. */
static inline bool symbols_are_stripped(const struct symbols_origin *origin)
{
    return strcmp(origin->source, "dynsym") == 0 || strcmp(origin->source, "none") == 0;
}

/* Opens the file with this build id, from this machine or debuginfod. Returns -1 if not found. */
int symbols_fetch_file(const char *build_id);
/* The same for a debug file, from debuginfod alone. */
int symbols_fetch_debug_file(const char *build_id);

/* Whether the module's DWARF was wanted, and was left unread for lack of memory. */
bool symbols_are_over_budget(const struct module *module);

#endif
