/* What libdw has loaded for one module. For symbols/ and unwind/ only. */
#ifndef SYMBOLS_MODULE_SYMBOLS_H
#define SYMBOLS_MODULE_SYMBOLS_H

#include <elfutils/libdwfl.h>

#include "base/names.h"
#include "symbols/symbol.h"

typedef VECTOR(struct symbol) symbol_table; /* in address order, not overlapping */

struct unit_range {
    struct range range; /* in the debug file's addresses */
    Dwarf_Off unit;
};

struct source_span {
    uint64_t address;
    uint32_t first, count;
};

struct module_symbols {
    Dwfl *dwfl;          /* one for each module, so that modules can load side by side */
    Dwfl_Module *handle; /* NULL if libdw refuses the module, or the tables came with a snapshot */
    char *memory_image;  /* what libelf reads when the module has no file */
    char *debug_file, *problem;
    bool debug_searched;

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

/* Accepts NULL. */
void module_symbols_destroy(struct module_symbols *symbols);

#endif
