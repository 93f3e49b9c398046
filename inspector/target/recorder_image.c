#include "inspector/target/recorder_image.h"

#include <elf.h>
#include <stddef.h>

#include "recorder/machine.h"

/* The labels are global, because arm64's linker gives all local ones the same slot in the GOT. */
__asm__(".section .rodata\n"
        ".globl recorder_start, recorder_end\n"
        ".balign 8\n"
        "recorder_start: .incbin \"" RECORDER_PATH "\"\n"
        "recorder_end:\n"
        ".previous");
extern const uint8_t recorder_start[], recorder_end[];

struct file_image recorder_image(void)
{
    return (struct file_image){recorder_start, (uintptr_t)recorder_end - (uintptr_t)recorder_start};
}

/*
 * Only the code for glibc uses the library's thread-locals. musl's dlopen refuses their relocation,
 * and may send a signal to every thread to install their segment. So both are struck out.
 */
static void drop_thread_locals(uint8_t *bytes)
{
    const Elf64_Ehdr *file = (const Elf64_Ehdr *)bytes;
    Elf64_Phdr *segments = (Elf64_Phdr *)(bytes + file->e_phoff);
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(bytes + file->e_shoff);
    for (size_t i = 0; i < file->e_phnum; i++)
        if (segments[i].p_type == PT_TLS)
            segments[i].p_type = PT_NULL;
    for (const Elf64_Shdr *section = sections; section < sections + file->e_shnum; section++) {
        Elf64_Rela *table = (Elf64_Rela *)(bytes + section->sh_offset);
        for (size_t i = 0; section->sh_type == SHT_RELA && i < section->sh_size / sizeof *table;
             i++)
            if (ELF64_R_TYPE(table[i].r_info) == RELOCATION_THREAD_LOCAL)
                table[i].r_info = 0;
    }
}

bool recorder_image_write(int fd, const struct recorder_request *request, bool is_for_musl)
{
    struct file_image image = recorder_image();
    AUTO_FREE uint8_t *bytes = xmemdup(image.bytes, image.size, image.size);
    for (uint64_t at = 0; request && at + sizeof(struct recorder_header) <= image.size;
         at += MIN_PAGE_BYTES)
        if (load_word(bytes + at) == ~RECORDER_MAGIC)
            memcpy(bytes + at + offsetof(struct recorder_header, request), request,
                   sizeof *request);
    if (is_for_musl)
        drop_thread_locals(bytes);
    return pwrite(fd, bytes, image.size, 0) == (ssize_t)image.size;
}

/* This uses no symbols, because a core may come without the recorder's file. */
bool recorder_find(const struct snapshot *snapshot, struct recorder_header *out)
{
    enum { MAX_DATA_BYTES = 128 << 10 };
    VECTOR_EACH (mapping, &snapshot->mappings) {
        if (mapping->type == MAPPING_ANONYMOUS || mapping->type == MAPPING_SPECIAL ||
            !mapping->writable || range_size(mapping->range) > MAX_DATA_BYTES)
            continue;
        for (uint64_t at = mapping->range.start; at < mapping->range.end; at += MIN_PAGE_BYTES)
            if (memory_read(&snapshot->memory, at, sizeof *out, out) &&
                out->magic == RECORDER_MAGIC && out->self == at)
                return true;
    }
    return false;
}
