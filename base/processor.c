#include "base/processor.h"

#include <link.h>

#include "base/common.h"

extern const struct processor processor_x86_64;

static const struct processor *const processors[] = {&processor_x86_64};

const struct processor *processor_find(unsigned elf_machine)
{
    for (size_t i = 0; i < ARRAY_SIZE(processors); i++)
        if (processors[i]->elf_machine == elf_machine)
            return processors[i];
    return NULL;
}

const struct processor *processor_native(void)
{
    /* The linker gives this name to whymem's own ELF header. */
    extern const ElfW(Ehdr) own_header __asm__("__ehdr_start");
    return processor_find(own_header.e_machine);
}
