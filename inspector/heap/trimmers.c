#include "inspector/heap/trimmers.h"

#include <stdio.h>

#include "symbols/dynamic.h"
#include "symbols/symbols.h"

/* glibc lists the libraries that the program has started with, which stay, before its loader. */
static bool was_loaded_at_start(const struct snapshot *snapshot, const struct module *module)
{
    enum { DEBUG_FIRST = 8, LINK_DYNAMIC = 16, LINK_NEXT = 24, MAX_LINKS = 1 << 16 };
    const struct memory *memory = &snapshot->memory;
    VECTOR_EACH (loader, &snapshot->modules) {
        uint64_t debug = loader->is_executable ? 0 : dynamic_export(loader, "_r_debug");
        uint64_t link = debug ? memory_word(memory, debug + DEBUG_FIRST) : 0;
        for (int i = 0; link && i < MAX_LINKS; i++, link = memory_word(memory, link + LINK_NEXT)) {
            uint64_t dynamic = memory_word(memory, link + LINK_DYNAMIC);
            if (dynamic == module->dynamic.start || dynamic == loader->dynamic.start)
                return dynamic == module->dynamic.start;
        }
    }
    return false;
}

static bool has_signature(const struct allocator *allocator, const struct module *module)
{
    for (size_t i = 0; i < ARRAY_SIZE(allocator->texts) && allocator->texts[i]; i++)
        if (module_find_text(module, allocator->texts[i]))
            return true;
    return false;
}

/* A program's own wrapper may have a similar name and other arguments, but it has no sibling. */
static void find_with_prefix(struct trimmer *trimmer)
{
    const struct allocator_trim *trim = &trimmer->allocator->trim;
    for (const struct symbol *symbol = symbols_from(trimmer->module, 0); symbol;
         symbol = symbols_from(trimmer->module, MAX(symbol->range.end, symbol->range.start + 1))) {
        const char *name = strstr(symbol->name, trim->function);
        if (!name || strcmp(name, trim->function) != 0 ||
            (size_t)(name - symbol->name) >= sizeof trimmer->prefix)
            continue;
        AUTO_FREE char *prefix = xstrndup(symbol->name, (size_t)(name - symbol->name));
        AUTO_FREE char *sibling = concat(prefix, trim->sibling, NULL);
        if (symbols_lookup(trimmer->module, sibling)) {
            snprintf(trimmer->prefix, sizeof trimmer->prefix, "%s", prefix);
            trimmer->function = symbol->range.start;
            return;
        }
    }
}

static bool is_named_after(const struct allocator *allocator, const struct module *module)
{
    return starts_with(module->name, "lib") && starts_with(module->name + 3, allocator->name);
}

/* A function's name alone proves nothing, so the module must also have the allocator's strings. */
static bool has_allocator(const struct malloc_provider *provider, const struct allocator *allocator,
                          const struct module *module)
{
    /* The C library's malloc is unused if another allocator has replaced it. */
    if (allocator->trim.libc_text)
        return module == provider->libc &&
               (!provider->allocator || provider->allocator == allocator) &&
               (!module->is_executable || module_find_text(module, allocator->trim.libc_text));
    /* It would be slow to search every library. */
    return (module->is_executable || module == provider->module ||
            is_named_after(allocator, module) ||
            dynamic_export(module, allocator->trim.function)) &&
           has_signature(allocator, module);
}

static void find_function(struct trimmer *trimmer)
{
    const struct allocator *allocator = trimmer->allocator;
    struct module *module = trimmer->module;
    uint64_t exported = dynamic_export(module, allocator->trim.function);
    trimmer->function = exported ? exported : symbols_lookup(module, allocator->trim.function);
    if (!trimmer->function && allocator->trim.sibling)
        find_with_prefix(trimmer);
    const struct module_segment *segment = module_segment_at(module, trimmer->function);
    if (!segment || !segment->executable)
        trimmer->function = 0;
}

static void find_copies(const struct snapshot *snapshot, const struct malloc_provider *provider,
                        const struct allocator *allocator, trimmer_list *out)
{
    bool is_static = true;
    VECTOR_EACH (module, &snapshot->modules)
        is_static &= module->is_executable || !dynamic_export(module, "__libc_start_main");
    VECTOR_EACH (module, &snapshot->modules) {
        struct trimmer trimmer = {allocator, module, .is_static = is_static};
        if (!allocator->trim.function || !has_allocator(provider, allocator, module))
            continue;
        find_function(&trimmer);
        trimmer.is_linked_in =
            module->is_executable || !(is_named_after(allocator, module) ||
                                       module == provider->module || module == provider->libc);
        /* musl never unloads a library. */
        trimmer.may_be_unloaded = !module->is_executable && module != provider->module &&
                                  module != provider->libc && !provider->has_musl &&
                                  !was_loaded_at_start(snapshot, module);
        VECTOR_PUSH(out, trimmer);
    }
}

void trimmers_find(const struct snapshot *snapshot, const struct malloc_provider *provider,
                   trimmer_list *out)
{
    for (const struct allocator *const *each = allocators_list(); *each; each++)
        find_copies(snapshot, provider, *each, out);
}

bool trimmers_can_trim(const struct heap *heap, const struct allocator *allocator)
{
    trimmer_list trimmers = {0};
    bool can_trim = false;
    if (allocator)
        find_copies(heap->snapshot, &heap->provider, allocator, &trimmers);
    VECTOR_EACH (trimmer, &trimmers)
        can_trim |= trimmer_is_usable(trimmer);
    VECTOR_DEINIT(&trimmers);
    return can_trim;
}
