/* Hands the loaded symbols of a file from one process to the next that has loaded the same file. */
#ifndef SYMBOLS_CACHE_H
#define SYMBOLS_CACHE_H

#include "symbols/module.h"

struct cached_symbols {
    char *key;
    uint64_t bias;
    unsigned age; /* how many processes in a row had no use for them */
    struct module_symbols *symbols;
};

/* All zero is empty. */
typedef VECTOR(struct cached_symbols) symbols_cache;

/* Gives the modules what the cache has for them, and drops what has long been unused. */
void symbols_cache_lend(symbols_cache *cache, module_list *modules);

/* Takes the symbols from modules that are about to be destroyed. */
void symbols_cache_collect(symbols_cache *cache, module_list *modules);

void symbols_cache_deinit(symbols_cache *cache);

#endif
