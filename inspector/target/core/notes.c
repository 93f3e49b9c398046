/* The notes of a core: its threads, the signal, and the files that were mapped. */
#include <elf.h>
#include <signal.h>
#include <stdio.h>
#include <sys/procfs.h>

#include "inspector/target/core/core.h"
#include "inspector/target/core/saved.h"
#include "inspector/target/registers.h"

static bool dumps_core(int signal)
{
    static const int signals[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                                  SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        if (signals[i] == signal)
            return true;
    return false;
}

/* The thread that took the signal comes first. */
static void read_thread(struct snapshot *snapshot, const struct elf_prstatus *status,
                        const uint8_t *general)
{
    struct thread thread = {.tid = status->pr_pid, .own_tid = status->pr_pid};
    register_form_of(snapshot->processor)->take_general(&thread, general);
    if (!snapshot->threads.count && dumps_core(status->pr_cursig))
        snapshot->crash =
            (struct crash){.signal = status->pr_cursig, .code = SI_KERNEL, .tid = thread.tid};
    VECTOR_PUSH(&snapshot->threads, thread);
}

static void read_signal(struct snapshot *snapshot, const siginfo_t *info)
{
    struct crash *crash = &snapshot->crash;
    if (snapshot->threads.count != 1 || info->si_signo != crash->signal)
        return;
    crash->code = info->si_code;
    if (info->si_code > 0)
        crash->address = (uintptr_t)info->si_addr;
    else
        crash->sender = info->si_pid;
}

/* NT_FILE has a count, the unit of offsets, each file's start, end and offset, then the paths. */
static void read_files(struct core *core, struct file_image note)
{
    enum { HEAD = 16, ENTRY = 24 };
    uint64_t count = note.size < HEAD ? UINT64_MAX : load_word(note.bytes);
    if (core->file_mappings.count || note.size < HEAD || count > (note.size - HEAD) / ENTRY)
        return;
    CLEANUP(names_deinit) struct names paths = {0};
    const char *path = (const char *)note.bytes + HEAD + count * ENTRY,
               *end = (const char *)note.bytes + note.size;
    for (const uint8_t *entry = note.bytes + HEAD;
         count-- && memchr(path, '\0', (size_t)(end - path));
         entry += ENTRY, path += strlen(path) + 1) {
        struct mapping mapping = {.range = {load_word(entry), load_word(entry + 8)},
                                  .file_offset = load_word(entry + 16) * load_word(note.bytes + 8),
                                  .inode = names_intern(&paths, path) + UINT64_C(1)};
        if (mapping.range.start >= mapping.range.end ||
            mapping.range.end > processor_address_limit(core->snapshot->processor) ||
            (mapping.range.start | mapping.range.end | mapping.file_offset) % MIN_PAGE_BYTES)
            continue;
        /* A core does not say what was shared, but shared memory is recognizable by its name. */
        mapping.shared = true;
        mapping_set_path(&mapping, path, strlen(path));
        mapping.shared = mapping.type == MAPPING_SHARED_MEMORY && !starts_with(path, "/memfd:") &&
                         !starts_with(path, "/dev/shm/");
        VECTOR_PUSH(&core->file_mappings, mapping);
    }
    /* Linux 6.12, and later ones with kernel.core_sort_vma, list them in order of size. */
    mapping_list_normalize(&core->file_mappings);
}

static void read_note(struct core *core, uint32_t type, struct file_image note)
{
    struct snapshot *snapshot = core->snapshot;
    const struct register_form *form = register_form_of(snapshot->processor);
    union {
        struct elf_prstatus status;
        struct elf_prpsinfo process;
        siginfo_t signal;
    } copy;
    memcpy(&copy, note.bytes, MIN(note.size, sizeof copy));
    if (type == NT_PRSTATUS && note.size >= REGISTERS_IN_STATUS + form->general_bytes) {
        read_thread(snapshot, &copy.status, note.bytes + REGISTERS_IN_STATUS);
    } else if (type == NT_SIGINFO && note.size >= sizeof copy.signal) {
        read_signal(snapshot, &copy.signal);
    } else if (type == NT_PRPSINFO && note.size >= sizeof copy.process) {
        snapshot->pid = copy.process.pr_pid;
        free(snapshot->name);
        snapshot->name = strndup(copy.process.pr_fname, sizeof copy.process.pr_fname - 1);
    } else if (type == NT_AUXV) {
        for (uint64_t at = 0; at + 8 <= note.size; at += 8)
            VECTOR_PUSH(&snapshot->auxiliary_vector, load_word(note.bytes + at));
        uint64_t page = snapshot_auxiliary(snapshot, AT_PAGESZ);
        if (page > MIN_PAGE_BYTES && page <= 64 * KIB && !(page & (page - 1)))
            snapshot->memory.page_bytes = page;
    } else if (type == NT_FILE) {
        read_files(core, note);
    } else if (snapshot->threads.count) {
        form->take_set(VECTOR_LAST(&snapshot->threads), type, note);
    }
}

static bool is_named(const uint8_t *name, const Elf64_Nhdr *header, const char *wanted)
{
    return header->n_namesz == strlen(wanted) + 1 && memcmp(name, wanted, header->n_namesz) == 0;
}

void core_read_notes(struct core *core, struct file_image notes, uint64_t alignment)
{
    Elf64_Nhdr header;
    for (uint64_t at = 0; at + sizeof header <= notes.size;) {
        memcpy(&header, notes.bytes + at, sizeof header);
        const uint8_t *name = notes.bytes + at + sizeof header;
        uint64_t start = align_up(at + sizeof header + header.n_namesz, alignment);
        if (start + header.n_descsz > notes.size) {
            core->lacks_notes = true;
            break;
        }
        struct file_image note = {notes.bytes + start, header.n_descsz};
        if (is_named(name, &header, SAVED_NOTE_NAME) && header.n_type == SAVED_NOTE_TYPE)
            core->saved_note = note;
        else if (is_named(name, &header, "CORE") || is_named(name, &header, "LINUX"))
            read_note(core, header.n_type, note);
        at = align_up(start + header.n_descsz, alignment);
    }
    /* A core has no names for its threads. */
    VECTOR_EACH (thread, &core->snapshot->threads)
        snprintf(thread->name, sizeof thread->name, "%s", core->snapshot->name);
}
