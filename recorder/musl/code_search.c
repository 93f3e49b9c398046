#include "recorder/musl/code_search.h"

enum { SEEN_BITS = 12, MAX_INSTRUCTIONS = 3 << SEEN_BITS >> 2 };

static uint32_t seen[1 << SEEN_BITS], seen_count;

void code_search_begin(void)
{
    memset(seen, 0, sizeof seen);
    seen_count = 0;
}

bool code_search_visit(const loaded_module *module, uint64_t pc)
{
    if (seen_count == MAX_INSTRUCTIONS || !loaded_segment(module, PT_LOAD, pc))
        return false;
    size_t slot = pc * HASH_FACTOR >> (64 - SEEN_BITS);
    for (; seen[slot]; slot = (slot + 1) % (1 << SEEN_BITS))
        if (seen[slot] == (uint32_t)pc)
            return false;
    seen[slot] = (uint32_t)pc;
    seen_count++;
    return true;
}

static bool is_function(const loaded_module *module, uint64_t address, const char *name)
{
    const Elf64_Sym *symbol = loaded_definition(module, name, NULL);
    return symbol && module->dlpi_addr + symbol->st_value == address;
}

bool code_search_is_exit(const loaded_module *module, uint64_t address)
{
    return is_function(module, address, "exit") || is_function(module, address, "pthread_exit");
}
