#include "inspector/target/live/track/soft_dirty.h"

#include <fcntl.h>

#include "inspector/target/live/code_files.h"
#include "inspector/target/live/track/pieces.h"
#include "inspector/target/system/pagemap.h"

static const char clearing_file[] = "clear_refs";

/* whymem's own stack has just been written. */
bool soft_dirty_is_supported(void)
{
    uint64_t entry = 0, page = align_down((uintptr_t)&entry, native_page_bytes());
    AUTO_CLOSE int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    pagemap_read(fd, (struct range){page, page + native_page_bytes()}, 1, &entry);
    return entry & ENTRY_SOFT_DIRTY;
}

static bool has_name(const void *bytes, size_t size)
{
    return memmem(bytes, size, clearing_file, sizeof clearing_file - 1);
}

/* The file is read, because reading the mapping would fault its pages in. */
static bool file_has_name(const struct snapshot *snapshot, const struct mapping *mapping)
{
    enum { STEP = 64 << 10 };
    char bytes[STEP + sizeof clearing_file];
    AUTO_CLOSE int fd = code_files_open_mapped(snapshot, mapping);
    ssize_t size;
    for (uint64_t at = 0;
         at < range_size(mapping->range) &&
         (size = pread(fd, bytes, sizeof bytes, (off_t)(mapping->file_offset + at))) > 0;
         at += STEP)
        if (has_name(bytes, (size_t)size))
            return true;
    return false;
}

bool soft_dirty_may_be_used(const struct copier *copier, const mapping_list *mappings)
{
    /* A file's constants are mapped with its code, or just after it. */
    uint64_t code_inode = 0;
    VECTOR_EACH (mapping, mappings) {
        code_inode = mapping->executable ? mapping->inode : code_inode;
        if (mapping->type == MAPPING_FILE && mapping->inode == code_inode &&
            file_has_name(copier->snapshot, mapping))
            return true;
    }
    VECTOR_EACH (extent, &copier->ahead)
        if (has_name(extent->bytes, range_size(extent->range)))
            return true;
    return false;
}

bool soft_dirty_clear(pid_t tid)
{
    AUTO_FREE char *path = format_text("/proc/%d/%s", tid, clearing_file);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return write(fd, "4", 1) == 1;
}

/* A page that was discarded and then read is the zero page, which is clean but not exclusive. */
static void read_piece(void *context, struct range piece, range_list *out)
{
    const uint64_t wanted = ENTRY_PRESENT | ENTRY_EXCLUSIVE, page = native_page_bytes();
    uint64_t entries[4096];
    for (size_t count;
         (count = pagemap_read(*(int *)context, piece, ARRAY_SIZE(entries), entries));)
        for (size_t i = 0; i < count; i++, piece.start += page)
            if ((entries[i] & (wanted | ENTRY_SOFT_DIRTY | ENTRY_FILE)) == wanted)
                range_list_append(out, (struct range){piece.start, piece.start + page});
}

void soft_dirty_find_unchanged(int pagemap_fd, const range_list *pages, range_list *out)
{
    pieces_search(pages, read_piece, &pagemap_fd, out);
}
