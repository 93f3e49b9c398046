/* What libdw has loaded for one module. For symbols/ and unwind/ only. */
#ifndef SYMBOLS_MODULE_SYMBOLS_H
#define SYMBOLS_MODULE_SYMBOLS_H

#include <elfutils/libdwfl.h>

#include "base/names.h"
#include "symbols/expand.h"
#include "symbols/symbol.h"

typedef VECTOR(struct symbol) symbol_table; /* in address order, not overlapping */

struct unit_range {
    struct range range; /* in the debug file's addresses */
    Dwarf_Die unit;     /* with split DWARF, the one in the .dwo file if that was found */
};

struct source_span {
    uint64_t address;
    uint32_t first, count;
};

struct dwarf_file {
    Elf *elf; /* NULL if it is the module's own file */
    struct expansion expansion;
    Dwarf *dwarf;
};

struct module_symbols {
    Dwfl *dwfl;          /* one for each module, so that modules can load side by side */
    Dwfl_Module *handle; /* NULL if libdw refuses the module, or the tables came with a snapshot */
    char *memory_image;  /* what libelf reads when the module has no file */
    Dwarf_CFI *unwind_table;
    Elf *unwind_image; /* owns that table, if there is no handle */
    char *debug_file, *problem;
    bool is_unwind_table_open, debug_searched;
    int debug_fd, shared_fd; /* valid if debug_searched and shared.elf are set */

    bool is_dwarf_open, is_over_budget;
    struct dwarf_file own, shared;

    bool tables_built, has_locals;
    symbol_table table, thread_locals, sections;
    struct symbols_origin origin; /* origin.source is NULL until symbols_origin is called */

    bool variables_counted;
    struct names variable_names;
    number_list variable_counts; /* how many variables have each of those names */

    bool units_indexed;
    VECTOR(struct unit_range) units;
    struct map span_by_address;
    VECTOR(struct source_span) spans;
    VECTOR(struct source_frame) frames;
    struct names names;
};

enum { MAX_SCOPES = 256 };

/* A function, and the blocks and inlined functions in it that hold one address. */
struct scopes {
    Dwarf_Die unit;
    Dwarf_Die entries[MAX_SCOPES]; /* outermost first */
    size_t count;
};

struct module;

/* open.c. The rules in .eh_frame, or NULL. */
Dwarf_CFI *symbols_unwind_table(struct module *module);

/* dwarf.c. An address in the DWARF is one in the target minus the module's bias. */
bool dwarf_file_exists(struct module *module);
Dwarf *dwarf_file_open(struct module *module); /* NULL if there is none */

Elf_Scn *origin_find_section(Elf *elf, const char *name, GElf_Shdr *header);

/* Returns whether there is any. The unit's `addr` is NULL if not even that is known. */
bool source_frames_find_scopes(struct module *module, uint64_t address, struct scopes *out);

/* Accepts NULL. */
void module_symbols_destroy(struct module_symbols *symbols);

#endif
