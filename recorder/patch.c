#include "recorder/patch.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "recorder/hooks.h"
#include "recorder/java.h"
#include "recorder/libc.h"

enum { MAX_HOOKS = 64 };

/* Before glibc 2.34, dladdr is in libdl, which may not be loaded. libc then has _dl_addr. */
extern int find_symbol(const void *, void *) __asm__("dladdr") __attribute__((weak));
extern int find_symbol_privately(const void *, void *, void *, void *) __asm__("_dl_addr")
    __attribute__((weak));

static struct target {
    const struct hook *hook;
    loaded_module module; /* the module that defines the function */
    uint64_t real;
} targets[MAX_HOOKS];
static size_t target_count;

static int find_target(loaded_module *module, size_t size, void *context)
{
    (void)size;
    struct target *target = context;
    const Elf64_Sym *symbol = loaded_definition(module, target->hook->name, NULL);
    if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
        target->module = *module;
        target->real = module->dlpi_addr + symbol->st_value;
    }
    return symbol != NULL;
}

static void add_targets(const struct hook *hooks)
{
    for (const struct hook *hook = hooks; hook->name; hook++) {
        struct target target = {.hook = hook};
        dl_iterate_phdr(find_target, &target);
        bool is_foreign =
            hook->is_optional && target.module.dlpi_phdr != targets[0].module.dlpi_phdr;
        /* mmap and mmap64 share a hook. */
        if (!target.real || is_foreign || (*hook->real && (uintptr_t)*hook->real != target.real))
            continue;
        *hook->real = (hook_function *)(uintptr_t)target.real;
        targets[target_count++] = target;
    }
}

bool patch_prepare(void)
{
    add_targets(block_hooks);
    add_targets(other_hooks);
    const loaded_module *allocator = &targets[0].module;
    const Elf64_Phdr *code = loaded_segment(allocator, PT_LOAD, targets[0].real);
    if (targets[0].hook != block_hooks || !code)
        return false;
    header.real_free = targets[1].real;
    if (allocator->dlpi_addr != libc_first_link()->l_addr) {
        allocator_code_start = allocator->dlpi_addr + code->p_vaddr;
        allocator_code_end = allocator_code_start + code->p_memsz;
    }
    return true;
}

/* As the loader has set it. musl's loader guards no pages. */
static uint64_t protection_of_code(const loaded_module *module)
{
    enum { SEGMENT_OF_PROPERTIES = 0x6474e553 };
    const Elf64_Phdr *note = IS_FOR_MUSL ? NULL : loaded_segment(module, SEGMENT_OF_PROPERTIES, 0);
    return PROT_EXEC | (note ? machine_code_protection(
                                   &AT(uint32_t, module->dlpi_addr + note->p_vaddr), note->p_memsz)
                             : 0);
}

/*
 * Replaces one word if it still holds OLD. The page's protection is restored afterwards. Returns
 * false if the word cannot be written.
 */
static bool replace(const loaded_module *module, uint64_t address, uint64_t old, uint64_t new)
{
    const Elf64_Phdr *segment = loaded_segment(module, PT_LOAD, address);
    uint64_t page_bytes = system_page_bytes(), page = address & -page_bytes;
    if (!segment || address % 8)
        return false;
    /* The headers do not tell. On arm64, musl leaves its RELRO page writable, and malloc uses it.
     */
    long error = system_try_write(address);
    uint64_t protection = PROT_READ | (segment->p_flags & PF_X ? protection_of_code(module) : 0);
    if (error && system_call(SYS_mprotect, page, page_bytes, protection | PROT_WRITE, 0, 0, 0) != 0)
        return false;
    __atomic_compare_exchange_n(&AT(uint64_t, address), &old, new, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_RELAXED);
    if (error == -EFAULT || (error && !(segment->p_flags & PF_W)))
        system_call(SYS_mprotect, page, page_bytes, protection, 0, 0, 0);
    return true;
}

static void patch_slots(const loaded_module *module, int64_t table_tag, int64_t size_tag,
                        bool is_hooked)
{
    const Elf64_Rela *table = &AT(Elf64_Rela, loaded_table(module, table_tag));
    const Elf64_Sym *symbols = &AT(Elf64_Sym, loaded_table(module, DT_SYMTAB));
    const char *names = &AT(char, loaded_table(module, DT_STRTAB));
    /* Skip the relative relocations, which come first and are the majority. */
    uint64_t first = table_tag == DT_RELA ? loaded_value(module, DT_RELACOUNT) : 0;
    for (uint64_t i = first, count = loaded_value(module, size_tag) / sizeof *table; i < count;
         i++) {
        uint64_t type = ELF64_R_TYPE(table[i].r_info),
                 address = module->dlpi_addr + table[i].r_offset;
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];
        if ((type != RELOCATION_CALL && type != RELOCATION_GOT && type != RELOCATION_WORD) ||
            address % 8)
            continue;
        uint64_t value = LOAD(AT(uint64_t, address));
        for (const struct target *target = targets; target < targets + target_count; target++) {
            uint64_t own = (uintptr_t)target->hook->own;
            if (value == (is_hooked ? target->real : own) &&
                strcmp(names + symbol->st_name, target->hook->name) == 0)
                replace(module, address, value, is_hooked ? own : target->real);
        }
    }
}

static int patch_module(loaded_module *module, size_t size, void *context)
{
    (void)size;
    bool is_hooked = *(bool *)context;
    if (is_hooked)
        java_check_module(module);
    patch_slots(module, DT_RELA, DT_RELASZ, is_hooked);
    patch_slots(module, DT_JMPREL, DT_PLTRELSZ, is_hooked);
    return 0;
}

bool patch_apply(bool is_hooked)
{
    bool is_whole = true;
    for (const struct target *target = targets; target < targets + target_count; target++) {
        const loaded_module *module = &target->module;
        uint64_t real = target->real - module->dlpi_addr;
        uint64_t own = (uintptr_t)target->hook->own - module->dlpi_addr;
        for (Elf64_Sym *symbol = NULL;
             (symbol = loaded_definition(module, target->hook->name, symbol));)
            is_whole &= replace(module, (uintptr_t)&symbol->st_value, is_hooked ? real : own,
                                is_hooked ? own : real);
    }
    /*
     * This waits for any dlopen that has read the old values. A later dlopen binds to the new
     * values, so no page's protection is changed here while the loader still writes to that page.
     */
    uint64_t unused[4];
    if (find_symbol)
        find_symbol(NULL, unused);
    else if (find_symbol_privately)
        find_symbol_privately(NULL, unused, NULL, NULL);
    dl_iterate_phdr(patch_module, &is_hooked);
    return is_whole;
}
