/* A module's dynamic symbols and relocations, read from the target's memory. */
#ifndef SYMBOLS_DYNAMIC_H
#define SYMBOLS_DYNAMIC_H

#include "symbols/module.h"

/* The address at which the module exports NAME, or 0. */
uint64_t dynamic_export(const struct module *module, const char *name);

/* Whether the module uses NAME from another module. */
bool dynamic_imports(const struct module *module, const char *name);

/* The address that the loader has bound the module's own uses of NAME to, or 0. */
uint64_t dynamic_binding(const struct module *module, const char *name);

#endif
