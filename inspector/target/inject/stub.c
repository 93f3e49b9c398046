#include "inspector/target/inject/stub.h"

#include <sys/ptrace.h>

#include "inspector/target/system/proc.h"

static uint64_t stub_size(void)
{
    return (uintptr_t)stub_end - (uintptr_t)stub_start;
}

/* Code is mapped in whole pages, so the last page has padding that belongs to no segment. */
static uint64_t find_padding(const struct memory *memory, const mapping_list *mappings,
                             const struct mapping *first)
{
    struct module module;
    uint64_t place = 0;
    if (!module_init(&module, memory, (struct file_image){0}, first->range.start, 0))
        return 0;
    VECTOR_EACH (segment, &module.segments) {
        uint64_t start =
            align_up(segment->range.end, native_page_bytes()) - align_up(stub_size(), 8);
        const struct mapping *mapping = RANGE_FIND(mappings, start);
        if (segment->executable && start >= segment->range.end && mapping && mapping->executable &&
            !mapping->shared && mapping->inode == first->inode)
            place = start;
    }
    module_deinit(&module);
    return place;
}

uint64_t stub_find_place(const struct memory *memory, const mapping_list *mappings, pid_t tid)
{
    AUTO_FREE char *program = proc_read_executable(tid);
    if (!program)
        return 0;
    /* Use code that is never unloaded. Cores hold all of a changed mapping, so try small ones
     * first. */
    enum { IN_LOADER, IN_LIBC, IN_PROGRAM, IN_VDSO, CHOICES };
    for (int choice = 0; choice < CHOICES; choice++) {
        VECTOR_EACH (mapping, mappings) {
            const char *name = lbasename(mapping->path);
            bool matches[CHOICES] = {starts_with(name, "ld-") && strstr(name, ".so"),
                                     module_is_libc_name(name), strcmp(mapping->path, program) == 0,
                                     strcmp(name, "[vdso]") == 0};
            uint64_t place = matches[choice] && !mapping->file_offset
                                 ? find_padding(memory, mappings, mapping)
                                 : 0;
            if (place)
                return place;
        }
    }
    return 0;
}

/* The stub is never removed: a thread whose tracer has died may still be running it. Two whymems
 * write the same bytes. The kernel brings the instruction caches up to date after each word. */
bool stub_install(const struct memory *memory, uint64_t place, pid_t tid)
{
    for (uint64_t at = 0; at < stub_size(); at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, stub_start + at, MIN(sizeof word, stub_size() - at));
        if (memory_word(memory, place + at) != word &&
            ptrace(PTRACE_POKETEXT, tid, place + at, word) != 0)
            return false;
    }
    return true;
}
