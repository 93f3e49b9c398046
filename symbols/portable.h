/* A module's names in a form that needs none of its files, for saved snapshots. */
#ifndef SYMBOLS_PORTABLE_H
#define SYMBOLS_PORTABLE_H

#include "base/codec.h"
#include "symbols/module.h"

/* Writes the module's symbols and sections, and the source frames that were looked up so far. */
void portable_write(struct codec *codec, struct module *module);

/*
 * Reads the names into MODULE, or skips them if MODULE is NULL. WANT_BETTER also skips the names of
 * a stripped module, so that its debug file is searched for again.
 */
void portable_read(struct codec *codec, struct module *module, bool want_better);

#endif
