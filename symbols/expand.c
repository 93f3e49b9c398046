/* libdw would expand every section with zlib, one after another, into memory from malloc. That
 * takes seconds for a large program, and no budget would cover it. */
#include "symbols/expand.h"

#include <endian.h>
#include <gelf.h>
#include <libdeflate.h>
#include <stdio.h>
#include <zstd.h>

#include "base/parallel.h"
#include "base/text.h"
#include "base/vector.h"

/* DWARF shrinks to a third or a tenth, so a header that claims more than this is damaged. */
enum { MAX_RATIO = 128, MAX_SECTIONS = 256 };
enum { PLAIN = 0, WITH_ZSTD = 2 };

struct section {
    GElf_Shdr header; /* in the new file */
    const char *from;
    uint64_t from_size;
    uint32_t method;
    char *to;
};

/* Returns the name without ".debug_", or NULL for any other section. */
static const char *read_section(Elf *elf, Elf_Scn *handle, struct section *out)
{
    size_t names, file_size;
    const char *file = elf_rawfile(elf, &file_size);
    GElf_Shdr *header = gelf_getshdr(handle, &out->header);
    const char *name = file && header && elf_getshdrstrndx(elf, &names) == 0
                           ? elf_strptr(elf, names, header->sh_name)
                           : NULL;
    bool is_gnu = name && starts_with(name, ".zdebug_");
    if (!name || !(is_gnu || starts_with(name, ".debug_")) || header->sh_type == SHT_NOBITS ||
        header->sh_offset > file_size || header->sh_size > file_size - header->sh_offset)
        return NULL;
    Elf64_Chdr packed = {PLAIN, .ch_size = header->sh_size};
    size_t skipped = 0;
    if (is_gnu && header->sh_size > 12) {
        /* The older form has "ZLIB" and a big-endian size. */
        memcpy(&packed.ch_size, file + header->sh_offset + 4, 8);
        packed = (Elf64_Chdr){ELFCOMPRESS_ZLIB, .ch_size = be64toh(packed.ch_size)};
        skipped = 12;
    } else if ((header->sh_flags & SHF_COMPRESSED) && header->sh_size > sizeof packed) {
        memcpy(&packed, file + header->sh_offset, skipped = sizeof packed);
    }
    out->from = file + header->sh_offset + skipped;
    out->from_size = header->sh_size - skipped;
    out->method = packed.ch_type;
    header->sh_size = packed.ch_size / MAX_RATIO > out->from_size + MIB ? 0 : packed.ch_size;
    return strchr(name, '_') + 1;
}

uint64_t expand_info_size(Elf *elf)
{
    struct section section;
    for (Elf_Scn *handle = NULL; (handle = elf_nextscn(elf, handle));) {
        const char *name = read_section(elf, handle, &section);
        if (name && strcmp(name, "info") == 0)
            return section.header.sh_size;
    }
    return 0;
}

static void expand_section(void *context, size_t index)
{
    struct section *section = (struct section *)context + index;
    uint64_t size = section->header.sh_size;
    bool is_whole = true;
    if (section->method == PLAIN) {
        memcpy(section->to, section->from, MIN(size, section->from_size));
    } else if (section->method == WITH_ZSTD) {
        is_whole = ZSTD_decompress(section->to, size, section->from, section->from_size) == size;
    } else {
        struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
        is_whole = decompressor &&
                   libdeflate_zlib_decompress(decompressor, section->from, section->from_size,
                                              section->to, size, NULL) == LIBDEFLATE_SUCCESS;
        libdeflate_free_decompressor(decompressor);
    }
    section->header.sh_size = is_whole ? size : 0;
}

static int compare_sizes(const void *left, const void *right)
{
    return COMPARE(((const struct section *)right)->from_size,
                   ((const struct section *)left)->from_size);
}

static bool is_needed(const char *name)
{
    return !starts_with(name, "mac") && !strstr(name, "pub") && strcmp(name, "names") != 0 &&
           strcmp(name, "aranges") != 0 && strlen(name) < 16;
}

bool expand_sections(Elf *elf, struct expansion *out)
{
    /* The new file has its header, the sections' names, their headers, and their contents. */
    struct {
        Elf64_Ehdr file;
        char names[MAX_SECTIONS][24];
        Elf64_Shdr headers[MAX_SECTIONS + 2];
    } start = {0};
    struct section sections[MAX_SECTIONS];
    size_t count = 0;
    uint64_t size = sizeof start;
    bool is_compressed = false;
    for (Elf_Scn *handle = NULL; count + 1 < MAX_SECTIONS && (handle = elf_nextscn(elf, handle));) {
        struct section *section = &sections[count];
        const char *name = read_section(elf, handle, section);
        if (!name || !is_needed(name))
            continue;
        snprintf(start.names[++count], sizeof *start.names, ".debug_%s", name);
        section->header = (GElf_Shdr){count * sizeof *start.names, SHT_PROGBITS, .sh_offset = size,
                                      .sh_size = section->header.sh_size};
        /* A zero follows each section, to end a damaged string. */
        size += align_up(section->header.sh_size + 1, 16);
        is_compressed |= section->method != PLAIN;
    }
    *out = (struct expansion){0};
    if (!is_compressed || !gelf_getehdr(elf, &start.file))
        return true;
    if (!(out->bytes = budgeted_try_allocate(size)))
        return false;
    out->size = size;
    for (size_t i = 0; i < count; i++)
        sections[i].to = out->bytes + sections[i].header.sh_offset;
    qsort(sections, count, sizeof *sections, compare_sizes);
    parallel_for(count, expand_section, sections);

    start.headers[1] = (Elf64_Shdr){
        .sh_type = SHT_STRTAB, .sh_offset = sizeof start.file, .sh_size = sizeof start.names};
    for (size_t i = 0; i < count; i++)
        start.headers[i + 2] = sections[i].header;
    start.file.e_phoff = start.file.e_phnum = 0;
    start.file.e_shoff = sizeof start - sizeof start.headers;
    start.file.e_shnum = (Elf64_Half)(count + 2);
    start.file.e_shstrndx = 1;
    out->elf = elf_memory(memcpy(out->bytes, &start, sizeof start), size);
    return true;
}

void expand_deinit(struct expansion *expansion)
{
    elf_end(expansion->elf);
    budgeted_free(expansion->bytes, expansion->size);
}
