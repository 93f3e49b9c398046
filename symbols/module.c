#include "symbols/module.h"

#include <elf.h>

#include "base/text.h"
#include "symbols/module_symbols.h"

enum { MAX_PROGRAM_HEADERS = 128, MAX_NOTE_BYTES = 4096, MAX_BUILD_ID_BYTES = 64 };
#define MAX_TEXT_SEARCHED (256 * MIB)
#define ADDRESS_LIMIT (UINT64_C(1) << 57)

/* A file read as memory that starts at address 0. */
struct image_memory {
    struct memory memory;
    struct file_image image;
};

static bool read_image(const struct memory *memory, uint64_t address, size_t size, void *out)
{
    struct file_image image = ((const struct image_memory *)memory)->image;
    if (!image.bytes || address > image.size || size > image.size - address)
        return false;
    memcpy(out, image.bytes + address, size);
    return true;
}

struct headers {
    Elf64_Ehdr file;
    Elf64_Phdr programs[MAX_PROGRAM_HEADERS];
};

static bool read_headers(const struct memory *memory, uint64_t address, struct headers *out)
{
    const Elf64_Ehdr *file = &out->file;
    return memory_read(memory, address, sizeof *file, &out->file) &&
           memcmp(file->e_ident, ELFMAG, SELFMAG) == 0 && file->e_ident[EI_CLASS] == ELFCLASS64 &&
           (file->e_type == ET_EXEC || file->e_type == ET_DYN) &&
           file->e_phentsize == sizeof(Elf64_Phdr) && file->e_phnum <= MAX_PROGRAM_HEADERS &&
           memory_read(memory, address + file->e_phoff, file->e_phnum * sizeof(Elf64_Phdr),
                       out->programs);
}

static char *read_build_id(const struct memory *memory, uint64_t address, const Elf64_Phdr *segment)
{
    uint8_t notes[MAX_NOTE_BYTES];
    uint64_t size = MIN(segment->p_filesz, sizeof notes), step = segment->p_align == 8 ? 8 : 4;
    if (!memory_read(memory, address, size, notes))
        return NULL;
    for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof note);
        uint64_t name = at + sizeof note, value = align_up(name + note.n_namesz, step);
        if (value + note.n_descsz > size)
            break;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
            memcmp(notes + name, "GNU", 4) == 0 && note.n_descsz >= 2 &&
            note.n_descsz <= MAX_BUILD_ID_BYTES)
            return text_hex(notes + value, note.n_descsz);
        at = align_up(value + note.n_descsz, step);
    }
    return NULL;
}

char *module_build_id_of_image(struct file_image image)
{
    struct image_memory file = {{.read = read_image}, image};
    struct headers headers;
    char *build_id = NULL;
    if (read_headers(&file.memory, 0, &headers))
        for (size_t i = 0; i < headers.file.e_phnum && !build_id; i++)
            if (headers.programs[i].p_type == PT_NOTE)
                build_id =
                    read_build_id(&file.memory, headers.programs[i].p_offset, &headers.programs[i]);
    return build_id;
}

static bool find_bias(const struct headers *headers, uint64_t address, uint64_t file_offset,
                      uint64_t *bias)
{
    bool found = false;
    for (size_t i = 0; i < headers->file.e_phnum; i++) {
        const Elf64_Phdr *load = &headers->programs[i];
        struct range in_file = {align_down(load->p_offset, MIN_PAGE_BYTES),
                                load->p_offset + load->p_filesz};
        /* lld lets segments share a file page. Past the header, prefer the code segment. */
        if (load->p_type == PT_LOAD && range_contains(in_file, file_offset) &&
            (!found || (file_offset && (load->p_flags & PF_X)))) {
            *bias = address - (load->p_vaddr + file_offset - load->p_offset);
            found = true;
        }
    }
    return found;
}

static void add_segment(struct module *module, const Elf64_Phdr *load, struct range range)
{
    const struct module_segment *last = VECTOR_LAST(&module->segments);
    if (!load->p_memsz || load->p_filesz > load->p_memsz || (last && range.start < last->range.end))
        return;
    if (!last)
        module->aligned_start = module->bias + (load->p_vaddr & -MAX(load->p_align, 1));
    VECTOR_PUSH(&module->segments, (struct module_segment){range,
                                                           {0},
                                                           load->p_offset,
                                                           load->p_filesz,
                                                           load->p_flags & PF_W,
                                                           load->p_flags & PF_X});
}

static void add_thread_locals(struct module *module, const Elf64_Phdr *program)
{
    module->tls_alignment = MAX(program->p_align, 1);
    module->tls_size = align_up(program->p_memsz, module->tls_alignment);
}

bool module_init(struct module *module, const struct memory *memory, struct file_image image,
                 uint64_t address, uint64_t file_offset)
{
    *module = (struct module){.fd = -1, .memory = memory};
    struct image_memory file = {{.read = read_image}, image};
    struct headers headers;
    module->header_in_memory = file_offset == 0 && read_headers(memory, address, &headers);
    if ((!module->header_in_memory && !read_headers(&file.memory, 0, &headers)) ||
        !find_bias(&headers, address, file_offset, &module->bias))
        return false;

    for (size_t i = 0; i < headers.file.e_phnum; i++) {
        const Elf64_Phdr *program = &headers.programs[i];
        uint64_t start = module->bias + program->p_vaddr;
        if (start >= ADDRESS_LIMIT || program->p_memsz >= ADDRESS_LIMIT)
            continue;
        struct range range = {start, start + program->p_memsz};
        if (program->p_type == PT_LOAD)
            add_segment(module, program, range);
        else if (program->p_type == PT_DYNAMIC)
            module->dynamic = range;
        else if (program->p_type == PT_GNU_EH_FRAME)
            module->eh_frame_header = range;
        else if (program->p_type == PT_TLS)
            add_thread_locals(module, program);
        else if (program->p_type == PT_NOTE && !module->build_id && module->header_in_memory)
            module->build_id = read_build_id(memory, start, program);
    }
    if (!module->segments.count) {
        module_deinit(module);
        return false;
    }
    if (!module->header_in_memory)
        module->build_id = module_build_id_of_image(image);
    module->entry = headers.file.e_entry ? module->bias + headers.file.e_entry : 0;
    module->range.start =
        align_down(module->segments.items[0].range.start, module->memory->page_bytes);
    module->range.end = align_up(module->segments.items[module->segments.count - 1].range.end,
                                 module->memory->page_bytes);
    return true;
}

void module_deinit(struct module *module)
{
    module_symbols_destroy(module->symbols);
    VECTOR_DEINIT(&module->segments);
    free(module->path);
    free(module->build_id);
}

const struct module_segment *module_segment_at(const struct module *module, uint64_t address)
{
    return RANGE_FIND(&module->segments, address);
}

static uint64_t find_in_range(const struct memory *memory, struct range range, const char *text)
{
    size_t length = strlen(text), kept = 0;
    range.end = MIN(range.end, range.start + MAX_TEXT_SEARCHED);
    AUTO_FREE uint8_t *window = xmalloc(length + MIN_PAGE_BYTES);
    for (uint64_t at = range.start, size; at < range.end; at += size) {
        size = MIN(range.end, align_up(at + 1, MIN_PAGE_BYTES)) - at;
        size_t filled = memory_read(memory, at, size, window + kept) ? kept + size : 0;
        const uint8_t *found = memmem(window, filled, text, length);
        if (found)
            return at - kept + (uint64_t)(found - window);
        kept = MIN(filled, length);
        memmove(window, window + filled - kept, kept);
    }
    return 0;
}

uint64_t module_find_text(const struct module *module, const char *text)
{
    /* Older linkers put constants in the code segment. Newer ones use a separate segment. */
    bool apart = false;
    VECTOR_EACH (segment, &module->segments)
        apart |= !segment->writable && !segment->executable;
    uint64_t found = 0;
    VECTOR_EACH (segment, &module->segments)
        if (!found && !segment->writable && segment->executable != apart)
            found = find_in_range(module->memory, range_intersect(segment->range, segment->pages),
                                  text);
    return found;
}
