#include "symbols/module_symbols.h"

static void close_dwarf(struct dwarf_file *file)
{
    dwarf_end(file->dwarf);
    expand_deinit(&file->expansion);
    elf_end(file->elf);
}

void module_symbols_destroy(struct module_symbols *symbols)
{
    if (!symbols)
        return;
    close_dwarf(&symbols->own);
    close_dwarf(&symbols->shared);
    if (symbols->debug_searched)
        cleanup_close(&symbols->debug_fd);
    if (symbols->shared.elf)
        cleanup_close(&symbols->shared_fd);
    if (symbols->unwind_image)
        dwarf_cfi_end(symbols->unwind_table);
    elf_end(symbols->unwind_image);
    dwfl_end(symbols->dwfl);
    free(symbols->memory_image);
    free(symbols->debug_file);
    free(symbols->problem);
    VECTOR_DEINIT(&symbols->table);
    VECTOR_DEINIT(&symbols->thread_locals);
    VECTOR_DEINIT(&symbols->sections);
    VECTOR_DEINIT(&symbols->units);
    VECTOR_DEINIT(&symbols->spans);
    VECTOR_DEINIT(&symbols->frames);
    map_deinit(&symbols->span_by_address);
    names_deinit(&symbols->names);
    names_deinit(&symbols->variable_names);
    VECTOR_DEINIT(&symbols->variable_counts);
    free(symbols);
}
