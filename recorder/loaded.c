#include "recorder/loaded.h"

#include <sys/auxv.h>

#include "recorder/libc.h"
#include "recorder/log.h"

/* _dl_find_object is new in glibc 2.35. It is declared here for older headers. */
struct found_object {
    uint64_t flags, start, end;
    const struct link_map *link;
    uint64_t more[8];
};
extern int find_object(uint64_t address, struct found_object *out) __asm__("_dl_find_object")
    __attribute__((weak));

static uint32_t closing, searching;

void loaded_begin_closing(void)
{
    enum { MAX_SPINS = 1 << 28 };
    __atomic_add_fetch(&closing, 1, __ATOMIC_SEQ_CST);
    for (int i = 0; i < MAX_SPINS && __atomic_load_n(&searching, __ATOMIC_SEQ_CST); i++)
        continue;
}

void loaded_end_closing(void)
{
    __atomic_sub_fetch(&closing, 1, __ATOMIC_SEQ_CST);
}

bool loaded_is_closing(void)
{
    return __atomic_load_n(&closing, __ATOMIC_SEQ_CST);
}

void loaded_reset_after_fork(void)
{
    searching = 0;
}

/*
 * A module's code lies between its base and its dynamic section. A whole other module can lie there
 * too, as the kernel leaves a gap between segments that are 2 MiB apart. So the nearest base wins.
 */
static const struct link_map *search_list(uint64_t pc)
{
    const struct link_map *found = NULL;
    __atomic_add_fetch(&searching, 1, __ATOMIC_SEQ_CST);
    /* musl unloads nothing, but a dlopen that fails frees the links that it has added. */
    bool is_steady = !IS_FOR_MUSL && !loaded_is_closing();
    struct link_map link;
    uint64_t base = 0;
    /* During a dlclose the list may lead into freed memory, so each link is checked. */
    const struct link_map *next = libc_first_link();
    for (int i = 0; next && i < 1 << 16; i++, next = link.l_next) {
        if (is_steady)
            link = *next;
        else if (!memory_read(&checked_memory, (uintptr_t)next, sizeof link, &link))
            break;
        if (pc >= link.l_addr && pc < (uintptr_t)link.l_ld && link.l_addr >= base) {
            found = next;
            base = link.l_addr;
        }
    }
    __atomic_sub_fetch(&searching, 1, __ATOMIC_SEQ_CST);
    return found;
}

bool loaded_find(uint64_t pc, loaded_module *out)
{
    struct found_object object;
    const struct link_map *link = !find_object               ? search_list(pc)
                                  : find_object(pc, &object) ? NULL
                                                             : object.link;
    Elf64_Ehdr file;
    if (link && link == libc_first_link() && !link->l_addr)
        *out = (loaded_module){0, "", &AT(Elf64_Phdr, getauxval(AT_PHDR)),
                               .dlpi_phnum = (uint16_t)getauxval(AT_PHNUM)};
    else if (link && memory_read(&checked_memory, link->l_addr, sizeof file, &file) &&
             memcmp(file.e_ident, ELFMAG, SELFMAG) == 0 &&
             file.e_phoff + file.e_phnum * sizeof(Elf64_Phdr) <= PAGE_BYTES)
        *out = (loaded_module){link->l_addr, link == libc_first_link() ? "" : link->l_name,
                               &AT(Elf64_Phdr, link->l_addr + file.e_phoff),
                               .dlpi_phnum = file.e_phnum};
    else
        return false;
    return loaded_segment(out, PT_LOAD, pc);
}

const Elf64_Phdr *loaded_segment(const loaded_module *module, uint32_t type, uint64_t address)
{
    for (const Elf64_Phdr *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == type &&
            (!address || address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz))
            return segment;
    return NULL;
}

uint64_t loaded_value(const loaded_module *module, int64_t tag)
{
    const Elf64_Phdr *segment = loaded_segment(module, PT_DYNAMIC, 0);
    for (const Elf64_Dyn *entry = segment ? &AT(Elf64_Dyn, module->dlpi_addr + segment->p_vaddr)
                                          : NULL;
         entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader relocates these entries in place, unless the dynamic section is read-only. */
uint64_t loaded_table(const loaded_module *module, int64_t tag)
{
    uint64_t value = loaded_value(module, tag);
    return !value || loaded_segment(module, PT_LOAD, value) ? value : value + module->dlpi_addr;
}

Elf64_Sym *loaded_definition(const loaded_module *module, const char *name,
                             const Elf64_Sym *previous)
{
    Elf64_Sym *symbols = &AT(Elf64_Sym, loaded_table(module, DT_SYMTAB));
    const char *names = &AT(char, loaded_table(module, DT_STRTAB));
    const uint32_t *table = &AT(uint32_t, loaded_table(module, DT_GNU_HASH)), *chain = NULL;
    uint32_t index = 1, end = UINT32_MAX, hash = 5381;
    if (!symbols || !names)
        return NULL;
    if (table && table[0]) {
        const uint32_t *buckets = table + 4 + 2 * (size_t)table[2];
        for (const char *at = name; *at; at++)
            hash = hash * 33 + (uint8_t)*at;
        index = buckets[hash % table[0]];
        chain = buckets + table[0] - table[1];
    } else {
        table = &AT(uint32_t, loaded_table(module, DT_HASH));
        end = table ? table[1] : 0;
    }
    for (; index && index < end; index++) {
        if ((!previous || symbols + index > previous) && symbols[index].st_shndx != SHN_UNDEF &&
            strcmp(names + symbols[index].st_name, name) == 0)
            return symbols + index;
        if (chain && chain[index] & 1)
            break;
    }
    return NULL;
}

static void read_build_id(const loaded_module *module, const Elf64_Phdr *segment, size_t capacity,
                          char *out)
{
    uint64_t start = module->dlpi_addr + segment->p_vaddr, mask = segment->p_align == 8 ? 7 : 3;
    Elf64_Nhdr note;
    for (uint64_t at = start, value;
         at < start + segment->p_memsz && memory_read(&checked_memory, at, sizeof note, &note);
         at = (value + note.n_descsz + mask) & ~mask) {
        value = (at + sizeof note + note.n_namesz + mask) & ~mask;
        if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != 4 || note.n_descsz >= capacity / 2)
            continue;
        for (size_t i = 0; i < 2 * (size_t)note.n_descsz; i++)
            out[i] =
                "0123456789abcdef"[memory_word(&checked_memory, value + i / 2) >> (i % 2 ? 0 : 4) &
                                   15];
    }
}

uint32_t loaded_intern(const loaded_module *module)
{
    char build_id[132] = "";
    for (size_t i = 0; i < module->dlpi_phnum && !*build_id; i++)
        if (module->dlpi_phdr[i].p_type == PT_NOTE)
            read_build_id(module, &module->dlpi_phdr[i], sizeof build_id, build_id);
    const Elf64_Phdr *table = loaded_segment(module, PT_GNU_EH_FRAME, 0);
    struct recorder_module record = {module->dlpi_addr,
                                     table ? module->dlpi_addr + table->p_vaddr : 0,
                                     log_text(module->dlpi_name), log_text(build_id)};
    return record.name && record.build_id ? log_intern(RECORD_MODULE, &record, sizeof record) : 0;
}
