/* Expands a file's compressed debug sections. */
#ifndef SYMBOLS_EXPAND_H
#define SYMBOLS_EXPAND_H

#include <libelf.h>

#include "base/common.h"

/* A file in memory that has only the debug sections. Its bytes come from the budget. */
struct expansion {
    char *bytes;
    uint64_t size;
    Elf *elf; /* NULL if nothing was compressed */
};

/* The size of the file's .debug_info once it is expanded; 0 if it has none. */
uint64_t expand_info_size(Elf *elf);

/* Returns false if there is no room. A damaged section is left empty. */
bool expand_sections(Elf *elf, struct expansion *out);
void expand_deinit(struct expansion *expansion);

#endif
