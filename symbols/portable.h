/* A module's names in a form that needs none of its files, for saved snapshots. */
#ifndef SYMBOLS_PORTABLE_H
#define SYMBOLS_PORTABLE_H

#include "base/codec.h"
#include "symbols/module.h"

/* Writes its symbols and sections, and the source frames that have been looked up so far. */
void portable_write(struct codec *codec, struct module *module);

/*
 * Gives them to MODULE, which may be NULL to pass over them. With WANT_BETTER, the exports of a
 * stripped module are passed over too, so that its debug file is sought anew.
 */
void portable_read(struct codec *codec, struct module *module, bool want_better);

#endif
