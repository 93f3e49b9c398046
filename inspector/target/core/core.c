/* Reads a core's ELF headers, and then calls the other steps in order. */
#include "inspector/target/core/core.h"

#include <elf.h>
#include <fcntl.h>

#include "base/units.h"
#include "inspector/target/registers.h"

static bool read_bytes(struct file_image image, uint64_t offset, size_t size, void *out)
{
    return offset <= image.size && size <= image.size - offset &&
           memcpy(out, image.bytes + offset, size);
}

static struct error *refuse(const struct core *core, const char *reason)
{
    return error_create(ERROR_UNSUPPORTED, "%s %s", core->path, reason);
}

static bool begins_with(struct file_image image, const char *magic)
{
    return image.size >= strlen(magic) && memcmp(image.bytes, magic, strlen(magic)) == 0;
}

static struct error *check_header(const struct core *core, Elf64_Ehdr *header)
{
    struct file_image image = core->file.image;
    if (!image.size)
        return refuse(core,
                      "is empty. Check `ulimit -c` and the free disk space, then get a new core");
    if (!begins_with(image, ELFMAG))
        return refuse(core, "is neither a core file nor a saved snapshot");
    if (!read_bytes(image, 0, sizeof *header, header))
        return refuse(core,
                      "is cut off inside its ELF header, so it cannot be read. Check `ulimit -c`");
    if (header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_type != ET_CORE)
        return refuse(core, "is a program or a library, not a core. Give the pid of a running "
                            "process, or a core file, as in `whymem PROGRAM CORE why`");
    if (header->e_ident[EI_CLASS] != ELFCLASS64)
        return refuse(
            core,
            "is the core of a 32-bit program, and whymem reads only 64-bit cores. gdb can open it");
    if (header->e_ident[EI_DATA] != ELFDATA2LSB || !processor_find(header->e_machine) ||
        (header->e_ident[EI_OSABI] != ELFOSABI_NONE && header->e_ident[EI_OSABI] != ELFOSABI_LINUX))
        return refuse(core, "is a core from another processor or system, and whymem reads only "
                            "Linux cores of x86-64 and arm64. gdb-multiarch can open it");
    return header->e_phentsize == sizeof(Elf64_Phdr) ? NULL
                                                     : refuse(core, "has a damaged ELF header");
}

/* From 65,535 segments on, the count is in the first section header, at the end of the file. */
static uint64_t count_segments(const struct core *core, const Elf64_Ehdr *header)
{
    Elf64_Shdr section;
    Elf64_Phdr first;
    if (header->e_phnum != PN_XNUM)
        return header->e_phnum;
    if (read_bytes(core->file.image, header->e_shoff, sizeof section, &section))
        return section.sh_info;
    /* The section header is cut off, but the kernel puts the notes right after the program
     * headers. */
    if (read_bytes(core->file.image, header->e_phoff, sizeof first, &first) &&
        first.p_offset > header->e_phoff)
        return (first.p_offset - header->e_phoff) / sizeof first;
    return PN_XNUM;
}

static void take_segment(struct core *core, const Elf64_Phdr *program)
{
    struct file_image image = core->file.image;
    uint64_t limit = processor_address_limit(core->snapshot->processor);
    if (program->p_offset >= CORE_OFFSET_LIMIT || program->p_filesz >= CORE_OFFSET_LIMIT)
        return;
    if (program->p_filesz)
        core->whole_size = MAX(core->whole_size, program->p_offset + program->p_filesz);
    if (program->p_type == PT_NOTE) {
        uint64_t offset = MIN(program->p_offset, image.size),
                 size = MIN(program->p_filesz, image.size - offset);
        core->lacks_notes |= size < program->p_filesz;
        core_read_notes(core, (struct file_image){image.bytes + offset, size},
                        program->p_align == 8 ? 8 : 4);
    } else if (program->p_type == PT_LOAD && program->p_memsz && program->p_vaddr < limit &&
               program->p_memsz <= limit - program->p_vaddr &&
               (program->p_vaddr | program->p_memsz) % MIN_PAGE_BYTES == 0) {
        VECTOR_PUSH(&core->segments,
                    (struct core_segment){{program->p_vaddr, program->p_vaddr + program->p_memsz},
                                          program->p_offset,
                                          MIN(program->p_filesz, program->p_memsz),
                                          program->p_flags});
    }
}

static struct error *read_headers(struct core *core)
{
    Elf64_Ehdr header = {0};
    TRY(check_header(core, &header));
    core->snapshot->processor = processor_find(header.e_machine);
    core->snapshot->memory.elf_machine = header.e_machine;
    core->snapshot->memory.page_bytes = MIN_PAGE_BYTES;
    uint64_t count = count_segments(core, &header);
    for (uint64_t i = 0; i < count; i++) {
        Elf64_Phdr program;
        if (header.e_phoff >= CORE_OFFSET_LIMIT ||
            !read_bytes(core->file.image, header.e_phoff + i * sizeof program, sizeof program,
                        &program))
            return refuse(core, "is cut off inside its list of segments, so it cannot be read. "
                                "Check `ulimit -c`");
        take_segment(core, &program);
    }
    VECTOR_SORT(&core->segments, range_compare);
    for (size_t i = 1; i < core->segments.count; i++)
        if (core->segments.items[i].range.start < core->segments.items[i - 1].range.end)
            return refuse(core, "is damaged: two of its segments overlap");
    return core->segments.count ? NULL : refuse(core, "is a core with no memory in it");
}

struct range core_segment_present(const struct core *core, const struct core_segment *segment)
{
    uint64_t size = core->file.image.size;
    size = MIN(segment->size, size - MIN(size, segment->offset));
    return (struct range){segment->range.start,
                          segment->range.start + align_down(size, MIN_PAGE_BYTES)};
}

static bool read_dumped(const struct memory *memory, uint64_t address, size_t size, void *out)
{
    const struct core *core = (const struct core *)memory;
    for (uint8_t *next = out; size;) {
        const struct core_segment *segment = RANGE_FIND(&core->segments, address);
        struct range present = segment ? core_segment_present(core, segment) : (struct range){0};
        if (!segment || !range_contains(present, address))
            return false;
        size_t length = MIN(size, present.end - address);
        memcpy(next, core->file.image.bytes + segment->offset + (address - present.start), length);
        address += length;
        next += length;
        size -= length;
    }
    return true;
}

/* Old gdbs write garbage for the thread pointer. On x86-64, the word there points at itself. */
static void check_thread_pointers(struct core *core)
{
    VECTOR_EACH (thread, &core->snapshot->threads) {
        uint64_t pointer = thread->thread_pointer, first;
        if (!RANGE_FIND(&core->segments, pointer) ||
            (core->snapshot->processor->has_locals_below_pointer && core->loaded.count > 2 &&
             memory_read_word(&core->memory, pointer, &first) && first != pointer))
            thread->thread_pointer = 0;
    }
}

static char *describe_cut(const struct core *core, bool lacks_threads)
{
    const char *notes = "some or all of the threads and the list of files";
    if (core->missing_bytes)
        return format_text("%s of memory is missing%s%s, so the results are approximate",
                           units_size(core->missing_bytes).text,
                           lacks_threads ? ", along with " : "", lacks_threads ? notes : "");
    return lacks_threads ? format_text("It lacks %s, so the results are approximate", notes)
                         : xstrdup("All threads and all writable memory are there");
}

static void explain_missing(struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    uint64_t size = core->file.image.size;
    bool lacks_threads = core->lacks_notes || !snapshot->threads.count;
    enum doubt_cause cause =
        core->missing_bytes || lacks_threads ? DOUBT_MISSING : DOUBT_SNAPSHOT_NOTE;
    struct doubt *doubt;
    if (size < core->whole_size) {
        AUTO_FREE char *effect = describe_cut(core, lacks_threads);
        doubt = doubts_add(&snapshot->doubts, cause,
                           "the file is cut off after %s of %s, probably by `ulimit -c` or a full "
                           "disk. %s",
                           units_size(size).text, units_size(core->whole_size).text, effect);
        doubt->remedy = "get a complete core, with `ulimit -c unlimited` or systemd's "
                        "ProcessSizeMax and ExternalSizeMax";
    } else if (lacks_threads) {
        doubt = doubts_add(&snapshot->doubts, cause,
                           "the core's notes are damaged, so threads may be missing and the "
                           "results are approximate");
        doubt->remedy = "get another core";
    } else if (core->lacks_stacks) {
        doubt = doubts_add(&snapshot->doubts, cause,
                           "the core has only zeros for the stacks of some threads, so the results "
                           "are approximate. gcore writes such cores from glibc 2.42 on");
        doubt->remedy = "use `whymem PID save FILE` in place of gcore";
    } else if (core->missing_bytes) {
        doubt = doubts_add(
            &snapshot->doubts, cause,
            "the core leaves out the process's own memory, so the results are approximate");
        doubt->remedy = "get a core with the default /proc/PID/coredump_filter, 0x33";
    } else {
        return;
    }
    /* A saved snapshot stores only this count, so it must be nonzero if threads are missing. */
    doubt->bytes = MAX(core->missing_bytes, 1);
}

static struct error *read_core(struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    const struct capture_options *options = core->options;
    snapshot->source = SOURCE_CORE;
    snapshot->scope = SCOPE_ALL;
    snapshot->name = xstrdup("");
    snapshot->debug_search.directories = options->debug_directories;
    if (options->sysroot)
        snapshot->debug_search.root = open(options->sysroot, O_PATH | O_DIRECTORY | O_CLOEXEC);
    workspace_init(snapshot->workspace, options->max_memory, options->spill_directory);
    TRY(core_open_input(core));
    TRY(read_headers(core));
    if (core->saved_note.bytes) {
        TRY(core_read_saved(core));
    } else {
        core->memory = (struct memory){read_dumped, .page_bytes = snapshot->memory.page_bytes,
                                       .elf_machine = snapshot->memory.elf_machine};
        core_read_link_map(core);
        check_thread_pointers(core);
        core_find_files(core);
        TRY(core_build_memory(core));
        core_find_modules(core);
        VECTOR_EACH (thread, &snapshot->threads)
            registers_settle(&snapshot->memory, thread);
        VECTOR_SORT(&snapshot->threads, thread_compare);
    }
    explain_missing(core);
    return NULL;
}

struct error *core_open(const char *path, const struct capture_options *options,
                        struct snapshot **out)
{
    struct core core = {.snapshot = snapshot_create(), .options = options, .path = path};
    struct error *error = read_core(&core);
    VECTOR_DEINIT(&core.segments);
    VECTOR_EACH (module, &core.loaded)
        free(module->path);
    VECTOR_DEINIT(&core.loaded);
    mapping_list_deinit(&core.file_mappings);
    if (error)
        snapshot_destroy(core.snapshot);
    *out = error ? NULL : core.snapshot;
    return error;
}
