#include "inspector/target/recorder_image.h"

#include <stddef.h>

__asm__(".section .rodata\n"
        ".balign 8\n"
        "recorder_start: .incbin \"" RECORDER_PATH "\"\n"
        "recorder_end:\n"
        ".previous");
extern const uint8_t recorder_start[], recorder_end[];

struct file_image recorder_image(void)
{
    return (struct file_image){recorder_start, (uintptr_t)recorder_end - (uintptr_t)recorder_start};
}

bool recorder_image_write(int fd, const struct recorder_request *request)
{
    struct file_image image = recorder_image();
    AUTO_FREE uint8_t *bytes = xmemdup(image.bytes, image.size, image.size);
    for (uint64_t at = 0; request && at + sizeof(struct recorder_header) <= image.size;
         at += MIN_PAGE_BYTES)
        if (load_word(bytes + at) == ~RECORDER_MAGIC)
            memcpy(bytes + at + offsetof(struct recorder_header, request), request,
                   sizeof *request);
    return pwrite(fd, bytes, image.size, 0) == (ssize_t)image.size;
}

/* This uses no symbols, because a core may come without the recorder's file. */
bool recorder_find(const struct snapshot *snapshot, struct recorder_header *out)
{
    enum { MAX_DATA_BYTES = 64 << 10 };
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
