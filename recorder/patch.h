/*
 * Installs and removes the hooks. It patches every slot that is bound to a hooked function, and the
 * function's entry in the symbol table of the module that defines it. So later bindings get the
 * hook too: lazy slots, dlsym, and libraries that are loaded later, before their constructors run.
 * dlopen is not wrapped, because its behavior depends on its caller.
 */
#ifndef RECORDER_PATCH_H
#define RECORDER_PATCH_H

#include <stdbool.h>

/* Finds the real functions. Fails if malloc is missing or another recorder has hooked it. */
bool patch_prepare(void);

/* Takes the loader's locks. Returns false if a symbol table could not be changed. */
bool patch_apply(bool is_hooked);

#endif
