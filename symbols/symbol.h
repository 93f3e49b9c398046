/* The results of the lookups in symbols.h. */
#ifndef SYMBOLS_SYMBOL_H
#define SYMBOLS_SYMBOL_H

#include "base/range.h"

struct symbol {
    struct range range; /* in the target; for a thread-local, within the module's block */
    const char *name;   /* as linked: see demangle.h */
    const char *file;   /* the source file of a static variable; else NULL */
};

struct source_frame {
    const char *function, *file; /* NULL if unknown */
    int line;                    /* 0 if unknown */
};

struct symbols_origin {
    /* "debug file", "debuginfod", "symtab", "minidebuginfo", "dynsym" or "none" */
    const char *source;
    const char *debug_file; /* NULL if none is in use */
    const char *problem;    /* what was found but could not be used, or NULL */
    size_t count;
    bool has_lines;
};

#endif
