#include "symbols/cache.h"

#include <sys/stat.h>

#include "symbols/module_symbols.h"

/* So a cgroup with many different programs does not keep the symbols of all. */
enum { MAX_AGE = 3 };

/* NULL for a module that is read from the target's memory. */
static char *make_key(const struct module *module)
{
    struct stat file;
    if (module->fd < 0 || fstat(module->fd, &file) != 0)
        return NULL;
    return format_text("%ju %ju %jd %" PRIx64 " %" PRIx64 " %s %s", (uintmax_t)file.st_dev,
                       (uintmax_t)file.st_ino, (intmax_t)file.st_size,
                       module->range.start - module->bias, range_size(module->range),
                       module->build_id ? module->build_id : "", module->path);
}

static void move_table(symbol_table *table, uint64_t distance)
{
    VECTOR_EACH (symbol, table)
        symbol->range =
            (struct range){symbol->range.start + distance, symbol->range.end + distance};
}

static void attach(struct module *module, const struct cached_symbols *cached)
{
    struct module_symbols *symbols = module->symbols = cached->symbols;
    void **userdata;
    dwfl_module_info(symbols->handle, &userdata, NULL, NULL, NULL, NULL, NULL, NULL);
    *userdata = module;
    uint64_t distance = module->bias - cached->bias;
    if (!distance)
        return;
    move_table(&symbols->table, distance);
    move_table(&symbols->sections, distance);
    map_deinit(&symbols->span_by_address);
    symbols->spans.count = symbols->frames.count = 0;
}

void symbols_cache_lend(symbols_cache *cache, module_list *modules)
{
    VECTOR_EACH (module, modules) {
        AUTO_FREE char *key = module->symbols || !cache->count ? NULL : make_key(module);
        VECTOR_EACH (cached, cache) {
            if (key && !module->symbols && cached->symbols && strcmp(key, cached->key) == 0) {
                attach(module, cached);
                cached->symbols = NULL;
            }
        }
    }
    size_t kept = 0;
    VECTOR_EACH (cached, cache) {
        if (cached->symbols && cached->age++ < MAX_AGE) {
            cache->items[kept++] = *cached;
            continue;
        }
        module_symbols_destroy(cached->symbols);
        free(cached->key);
    }
    cache->count = kept;
}

void symbols_cache_collect(symbols_cache *cache, module_list *modules)
{
    VECTOR_EACH (module, modules) {
        const struct module_symbols *symbols = module->symbols;
        char *key = symbols && symbols->handle && symbols->tables_built ? make_key(module) : NULL;
        if (!key)
            continue;
        VECTOR_PUSH(cache, (struct cached_symbols){key, module->bias, 0, module->symbols});
        module->symbols = NULL;
    }
}

void symbols_cache_deinit(symbols_cache *cache)
{
    VECTOR_EACH (cached, cache) {
        module_symbols_destroy(cached->symbols);
        free(cached->key);
    }
    VECTOR_DEINIT(cache);
}
