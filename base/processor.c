#include "base/processor.h"

#include "base/common.h"

extern const struct processor processor_x86_64, processor_aarch64;

static const struct processor *const processors[] = {&processor_x86_64, &processor_aarch64};

const struct processor *processor_find(unsigned elf_machine)
{
    for (size_t i = 0; i < ARRAY_SIZE(processors); i++)
        if (processors[i]->elf_machine == elf_machine)
            return processors[i];
    return NULL;
}

const struct processor *processor_native(void)
{
    return processor_find(native_elf_machine());
}
