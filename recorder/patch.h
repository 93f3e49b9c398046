/*
 * Puts the hooks in and takes them out. Every slot that the loader has bound to a hooked function
 * is changed, and so is the function's entry in the symbol table of the module that defines it. So
 * whatever is bound later gets the hook too: a lazy slot, dlsym, and a library that is yet to be
 * loaded, before its constructors run. dlopen is not wrapped, which would change its caller.
 */
#ifndef RECORDER_PATCH_H
#define RECORDER_PATCH_H

#include <stdbool.h>

/* Finds the real functions. Returns false if there is no malloc, or another recorder has it. */
bool patch_prepare(void);

/* It takes the loader's locks. */
void patch_apply(bool is_hooked);

#endif
