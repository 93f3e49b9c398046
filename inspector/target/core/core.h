/* Opens a core from the kernel or gcore, or a saved snapshot. The file may be compressed. */
#ifndef INSPECTOR_TARGET_CORE_CORE_H
#define INSPECTOR_TARGET_CORE_CORE_H

#include "inspector/target/options.h"

struct error *core_open(const char *path, const struct capture_options *options,
                        struct snapshot **out);

/* The rest is shared by the other files of this folder. */

/* No file is this large, and sums of such offsets cannot overflow. */
#define CORE_OFFSET_LIMIT (UINT64_C(1) << 52)

struct core_segment {
    struct range range;
    uint64_t offset, size; /* of its contents, which a truncated file may lack */
    uint32_t flags;
};

struct core {
    struct snapshot *snapshot;
    const struct capture_options *options;
    const char *path;
    struct mapped_file file;
    uint64_t whole_size;                  /* the size that the headers imply */
    VECTOR(struct core_segment) segments; /* in address order, not overlapping */
    mapping_list file_mappings;           /* from NT_FILE, also sorted; without permissions */
    struct file_image saved_note;
    uint64_t missing_bytes; /* of memory that the file should have and lacks */
    bool lacks_notes;       /* notes are cut off or damaged, so threads may be missing */
};

/* Replaces a compressed file with an unlinked, sparse file that holds its contents. */
struct error *core_decompress(struct core *core);

void core_read_notes(struct core *core, struct file_image notes, uint64_t alignment);

/* The value in the auxiliary vector, or 0. */
uint64_t core_auxiliary(const struct snapshot *snapshot, uint64_t type);

/* Makes the snapshot's mappings, extents and residency from the segments and NT_FILE. */
struct error *core_build_memory(struct core *core);

/* The part of the segment that the file has, in whole pages. */
struct range core_segment_present(const struct core *core, const struct core_segment *segment);

/* Finds the files of the modules, and then the modules. */
void core_find_modules(struct core *core);

/* Fills in the snapshot from the note and segments of a saved snapshot. */
struct error *core_read_saved(struct core *core);

#endif
