/* An ELF executable or library as the target has loaded it. */
#ifndef SYMBOLS_MODULE_H
#define SYMBOLS_MODULE_H

#include "base/file.h"
#include "base/memory.h"
#include "base/range.h"
#include "base/string_list.h"

struct module_segment {
    struct range range; /* in the target, with its zero-filled tail */
    struct range pages; /* the pages of the segment that are really mapped */
    uint64_t file_offset, file_size;
    bool writable, executable;
};

/* Where debug files may be found. */
struct debug_search {
    int root;                       /* the target's root directory, for file_open_regular */
    const string_list *directories; /* given by the user; searched first */
};

struct module {
    /* From its first page to its last. The kernel may put other mappings between segments. */
    struct range range;
    uint64_t bias; /* an address in the target minus the same address in the file */
    char *path;
    const char *name; /* the last part of the path */
    char *build_id;   /* in hex; NULL if it has none */
    VECTOR(struct module_segment) segments;
    struct range dynamic, eh_frame_header;
    uint64_t aligned_start; /* the first segment's start, rounded down to its alignment */
    uint64_t entry;
    uint64_t tls_size; /* of its thread-local block, rounded up to its alignment */
    uint64_t tls_alignment;
    bool is_executable, deleted;
    bool header_in_memory; /* false if the target has unmapped or overwritten its ELF header */

    int fd; /* -1 if the module can only be read from the target's memory */
    const struct memory *memory;
    const struct debug_search *search;
    struct module_symbols *symbols; /* loaded on first use */
};

struct module_part {
    struct range pages;
    uint32_t module;
};

typedef struct {
    struct module *items; /* a vector, sorted by the address of each module's code */
    size_t count, capacity;
    VECTOR(struct module_part) parts; /* the pages of every segment, in address order */
    struct debug_info *debug_info;    /* see types/debug_info.h */
} module_list;

static inline struct module *module_at(const module_list *modules, uint64_t address)
{
    const struct module_part *part = RANGE_FIND(&modules->parts, address);
    return part ? &modules->items[part->module] : NULL;
}

/*
 * Reads the headers of the module that has FILE_OFFSET mapped at ADDRESS. They come from the
 * target's memory if the offset is 0, otherwise from IMAGE. Returns false if neither holds a 64-bit
 * ELF header. On success the caller fills in the path, the file, the search and the segments'
 * pages.
 */
bool module_init(struct module *module, const struct memory *memory, struct file_image image,
                 uint64_t address, uint64_t file_offset);
void module_deinit(struct module *module);

/* The initialized data of a writable segment. The range is empty for other segments. */
static inline struct range module_segment_data(const struct module_segment *segment)
{
    struct range data = {align_up(segment->range.start, 8),
                         segment->range.start + segment->file_size};
    return segment->writable ? range_intersect(data, segment->pages) : (struct range){0};
}

/* Whether NAME is a file name of glibc. On some systems musl has such a name too. */
static inline bool module_is_libc_name(const char *name)
{
    return starts_with(name, "libc.so") || starts_with(name, "libc-2.");
}

const struct module_segment *module_segment_at(const struct module *module, uint64_t address);

/* The build id in a file's note segments, in hex, or NULL. */
char *module_build_id_of_image(struct file_image image);

/* The address of the first TEXT in the module's read-only data, or 0. */
uint64_t module_find_text(const struct module *module, const char *text);

#endif
