/* Writes a snapshot as an ELF core. */
#include "inspector/target/core/saved.h"

#include <elf.h>
#include <errno.h>
#include <sys/procfs.h>
#include <sys/stat.h>

#include "base/progress.h"
#include "base/temporary.h"
#include "base/units.h"
#include "inspector/target/registers.h"
#include "symbols/symbols.h"

#define WRITE_STEP (8 * MIB)

struct layout {
    const struct snapshot *snapshot;
    VECTOR(struct extent) contents; /* one for each segment, without bytes if it is all zero */
    VECTOR(Elf64_Phdr) programs;    /* the note's header, then one for each of the contents */
    char *notes;
    size_t notes_size;
};

/* From a module or an archive, save the constants, the tables and the resident code. */
static void add_file_pages(const struct snapshot *snapshot, const struct mapping *mapping,
                           range_list *wanted)
{
    struct module *module = module_at(&snapshot->modules, mapping->range.start);
    if (!mapping->readable)
        return;
    /* A Go program is saved whole, because its code tells the types of globals and closures. */
    struct range code = module && !range_size(symbols_section_named(module, ".go.buildinfo").range)
                            ? symbols_section_named(module, ".text").range
                            : (struct range){0};
    range_list holes = {0};
    range_list_append(&holes, (struct range){align_up(code.start, snapshot->memory.page_bytes),
                                             align_down(code.end, snapshot->memory.page_bytes)});
    range_subtract(mapping->range, &holes, wanted);
    VECTOR_DEINIT(&holes);
    for (size_t i = RANGE_SEARCH(&snapshot->resident, mapping->range.start);
         i < snapshot->resident.count &&
         snapshot->resident.items[i].range.start < mapping->range.end;
         i++)
        VECTOR_PUSH(wanted, range_intersect(snapshot->resident.items[i].range, mapping->range));
    range_list_normalize(wanted);
}

static void gather_contents(const struct snapshot *snapshot, const struct mapping *mapping,
                            struct layout *layout)
{
    range_list known = {0}, wanted = {0}, uncopied = {0};
    size_t first = layout->contents.count;
    for (size_t i = RANGE_SEARCH(&snapshot->extents, mapping->range.start);
         i < snapshot->extents.count && snapshot->extents.items[i].range.start < mapping->range.end;
         i++) {
        struct extent extent = snapshot->extents.items[i];
        struct range part = range_intersect(extent.range, mapping->range);
        range_list_append(&known, part);
        if (extent.bytes)
            VECTOR_PUSH(
                &layout->contents,
                (struct extent){part, extent.bytes + (part.start - extent.range.start), false});
    }
    struct file_image image = mapping->file.image;
    if (image.bytes && mapping->file_offset < image.size)
        add_file_pages(snapshot, mapping, &wanted);
    else if (mapping->type == MAPPING_ANONYMOUS && mapping->readable)
        VECTOR_PUSH(&wanted, mapping->range);
    VECTOR_EACH (range, &wanted)
        range_subtract(*range, &known, &uncopied);
    VECTOR_EACH (range, &uncopied) {
        struct extent extent = {*range, NULL, false};
        if (image.bytes) {
            extent.range = range_intersect(
                *range, (struct range){0, mapping->range.start +
                                              align_up(image.size, snapshot->memory.page_bytes) -
                                              mapping->file_offset});
            extent.bytes = range_size(extent.range) ? image.bytes + mapping->file_offset +
                                                          (range->start - mapping->range.start)
                                                    : NULL;
        }
        if (range_size(extent.range))
            VECTOR_PUSH(&layout->contents, extent);
    }
    if (layout->contents.count > first)
        qsort(layout->contents.items + first, layout->contents.count - first, sizeof(struct extent),
              range_compare);
    VECTOR_DEINIT(&known);
    VECTOR_DEINIT(&wanted);
    VECTOR_DEINIT(&uncopied);
}

/* Zeros after a segment's contents are stored only as a larger p_memsz. */
static void add_segments(const struct snapshot *snapshot, const struct mapping *mapping,
                         struct layout *layout)
{
    size_t first = layout->contents.count, kept = first;
    gather_contents(snapshot, mapping, layout);
    for (size_t i = first; i < layout->contents.count; i++) {
        struct extent extent = layout->contents.items[i];
        Elf64_Phdr *last = VECTOR_LAST(&layout->programs);
        if (!extent.bytes && kept > first && last->p_vaddr + last->p_memsz == extent.range.start) {
            last->p_memsz += range_size(extent.range);
            continue;
        }
        layout->contents.items[kept++] = extent;
        VECTOR_PUSH(&layout->programs,
                    (Elf64_Phdr){.p_type = PT_LOAD,
                                 .p_flags = (mapping->readable ? PF_R : 0) |
                                            (mapping->writable ? PF_W : 0) |
                                            (mapping->executable ? PF_X : 0),
                                 .p_vaddr = extent.range.start,
                                 .p_filesz = extent.bytes ? range_size(extent.range) : 0,
                                 .p_memsz = range_size(extent.range),
                                 .p_align = snapshot->memory.page_bytes});
    }
    layout->contents.count = kept;
}

static void put_note(FILE *out, const char *name, uint32_t type, const void *bytes, size_t size)
{
    static const char padding[4];
    Elf64_Nhdr header = {(uint32_t)strlen(name) + 1, (uint32_t)size, type};
    fwrite(&header, sizeof header, 1, out);
    fwrite(name, 1, header.n_namesz, out);
    fwrite(padding, 1, -header.n_namesz % 4, out);
    fwrite(size ? bytes : padding, 1, size, out);
    fwrite(padding, 1, -size % 4, out);
}

static void write_file_list(struct codec *codec, struct snapshot *snapshot)
{
    size_t count = 0;
    VECTOR_EACH (mapping, &snapshot->mappings)
        count += mapping->path[0] == '/';
    codec_number(codec, count);
    codec_number(codec, snapshot->memory.page_bytes);
    VECTOR_EACH (mapping, &snapshot->mappings)
        if (mapping->path[0] == '/')
            fwrite((uint64_t[]){mapping->range.start, mapping->range.end,
                                mapping->file_offset / snapshot->memory.page_bytes},
                   sizeof(uint64_t), 3, codec->out);
    VECTOR_EACH (mapping, &snapshot->mappings)
        if (mapping->path[0] == '/')
            fprintf(codec->out, "%s%s%c", mapping->path, mapping->deleted ? " (deleted)" : "",
                    '\0');
}

static void put_coded_note(FILE *out, const char *name, uint32_t type,
                           void (*write)(struct codec *, struct snapshot *),
                           struct snapshot *snapshot)
{
    AUTO_FREE char *bytes = NULL;
    size_t size;
    struct codec codec = {.out = open_memstream(&bytes, &size)};
    write(&codec, snapshot);
    fclose(codec.out);
    put_note(out, name, type, bytes, size);
}

static void put_set(void *out, uint32_t type, const void *bytes, size_t size)
{
    put_note(out, "LINUX", type, bytes, size);
}

static void put_thread(FILE *out, const struct snapshot *snapshot, const struct thread *thread)
{
    /* One word follows the registers. It says whether there are floating-point registers too. */
    const struct register_form *form = register_form_of(snapshot->processor);
    struct elf_prstatus start = {.pr_pid = thread->tid, .pr_cursig = (short)snapshot->crash.signal};
    uint64_t status[REGISTERS_IN_STATUS / 8 + MAX_GENERAL_WORDS + 1] = {0};
    memcpy(status, &start, REGISTERS_IN_STATUS);
    form->give_general(thread, status + REGISTERS_IN_STATUS / 8);
    put_note(out, "CORE", NT_PRSTATUS, status, REGISTERS_IN_STATUS + form->general_bytes + 8);
    if (form->give_sets)
        form->give_sets(snapshot, thread, put_set, out);
}

/* Only the last note is for whymem. The others are for gdb. */
static void build_notes(struct snapshot *snapshot, struct layout *layout)
{
    FILE *out = open_memstream(&layout->notes, &layout->notes_size);
    struct elf_prpsinfo process = {.pr_pid = snapshot->pid};
    snprintf(process.pr_fname, sizeof process.pr_fname, "%s", snapshot->name);
    snprintf(process.pr_psargs, sizeof process.pr_psargs, "%s",
             snapshot->executable_path ? snapshot->executable_path : snapshot->name);
    put_note(out, "CORE", NT_PRPSINFO, &process, sizeof process);
    for (int crashed = 1; crashed >= 0; crashed--)
        VECTOR_EACH (thread, &snapshot->threads)
            if ((thread->tid == snapshot->crash.tid) == crashed)
                put_thread(out, snapshot, thread);
    put_note(out, "CORE", NT_AUXV, snapshot->auxiliary_vector.items,
             snapshot->auxiliary_vector.count * sizeof(uint64_t));
    put_coded_note(out, "CORE", NT_FILE, write_file_list, snapshot);
    put_coded_note(out, SAVED_NOTE_NAME, SAVED_NOTE_TYPE, saved_write_note, snapshot);
    fclose(out);
}

/* Gives every part its offset, and returns the size of the file. */
static uint64_t place(struct layout *layout)
{
    uint64_t offset =
        sizeof(Elf64_Ehdr) + sizeof(Elf64_Shdr) + layout->programs.count * sizeof(Elf64_Phdr);
    VECTOR_EACH (program, &layout->programs) {
        program->p_offset = offset;
        offset = align_up(offset + program->p_filesz, layout->snapshot->memory.page_bytes);
    }
    return offset;
}

/* The ELF header is written last, so that a partial file is not mistaken for a core. */
static bool write_all(int fd, const struct layout *layout, uint64_t size)
{
    const Elf64_Phdr *programs = layout->programs.items;
    size_t count = layout->programs.count;
    bool many = count >= PN_XNUM;
    const struct {
        Elf64_Ehdr file;
        Elf64_Shdr section;
    } head = {{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               ET_CORE,
               layout->snapshot->processor->elf_machine,
               EV_CURRENT,
               .e_phoff = sizeof head,
               .e_shoff = many ? sizeof(Elf64_Ehdr) : 0,
               .e_ehsize = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = (uint16_t)MIN(count, PN_XNUM),
               .e_shentsize = many ? sizeof(Elf64_Shdr) : 0,
               .e_shnum = many},
              {.sh_info = (uint32_t)count}};
    if (ftruncate(fd, (off_t)size) != 0 ||
        file_write_sparse(fd, programs, count * sizeof *programs, sizeof head) < 0 ||
        file_write_sparse(fd, layout->notes, layout->notes_size, programs[0].p_offset) < 0)
        return false;
    for (size_t i = 1; i < count; i++) {
        for (uint64_t at = 0, step; at < programs[i].p_filesz; at += step) {
            step = MIN(programs[i].p_filesz - at, WRITE_STEP);
            if (!progress_advance(step) ||
                file_write_sparse(fd, layout->contents.items[i - 1].bytes + at, step,
                                  programs[i].p_offset + at) < 0)
                return false;
        }
    }
    return fdatasync(fd) == 0 && file_write_sparse(fd, &head, sizeof head, 0) >= 0 &&
           fsync(fd) == 0;
}

static struct error *save_error(const char *path, const char *obstacle)
{
    return error_create(ERROR_FAILED,
                        "cannot save as %s: %s. Nothing was written. Choose another path", path,
                        obstacle);
}

struct error *saved_check_place(const char *path, uint64_t size)
{
    struct stat status;
    AUTO_FREE char *directory = format_text("%.*s.", (int)(lbasename(path) - path), path);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return save_error(path, "it is not a regular file");
    if (file_is_input(path))
        return save_error(path, "that would write over a file which whymem reads");
    if (access(directory, W_OK) != 0)
        return save_error(path, strerror(errno));
    const char *obstacle = workspace_check_room(directory, size, false);
    AUTO_FREE char *cause = obstacle && size ? format_text("the snapshot needs %s, but %s",
                                                           units_size(size).text, obstacle)
                                             : copy_optional(obstacle);
    return cause ? save_error(path, cause) : NULL;
}

static struct error *write_file(const struct layout *layout, uint64_t size, const char *path,
                                uint64_t *stored)
{
    struct stat status;
    TRY(saved_check_place(path, size));
    CLEANUP(temporary_remove) char *temporary = NULL;
    AUTO_CLOSE int fd = temporary_create(path, &temporary);
    progress_begin("Saving", size);
    bool done = fd >= 0 && write_all(fd, layout, size) && fstat(fd, &status) == 0 &&
                temporary_rename(&temporary, path);
    const char *obstacle = strerror(errno);
    struct error *interruption = progress_end();
    if (done) {
        *stored = (uint64_t)status.st_blocks * S_BLKSIZE;
        error_destroy(interruption);
        return NULL;
    }
    return interruption ? interruption : save_error(path, obstacle);
}

struct error *saved_write(struct snapshot *original, const stack_list *stacks, const char *path,
                          uint64_t *size)
{
    perf_map_parse(&original->perf_map);
    /* The note is written from a copy whose threads have their stacks. */
    struct snapshot copy = *original, *snapshot = &copy;
    copy.threads = (thread_list){0};
    for (size_t i = 0; i < stacks->count; i++) {
        VECTOR_PUSH(&copy.threads, original->threads.items[i]);
        copy.threads.items[i].saved_stack = stacks->items[i];
    }
    struct layout layout = {.snapshot = snapshot};
    build_notes(snapshot, &layout);
    VECTOR_PUSH(&layout.programs,
                (Elf64_Phdr){.p_type = PT_NOTE, .p_filesz = layout.notes_size, .p_align = 4});
    VECTOR_EACH (mapping, &snapshot->mappings)
        add_segments(snapshot, mapping, &layout);
    struct error *error = write_file(&layout, place(&layout), path, size);
    VECTOR_DEINIT(&layout.contents);
    VECTOR_DEINIT(&layout.programs);
    VECTOR_DEINIT(&copy.threads);
    free(layout.notes);
    return error;
}
