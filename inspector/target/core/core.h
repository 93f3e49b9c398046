/* Opens a core from the kernel or gcore, or a saved snapshot. The file may be compressed, in an
 * Apport report, or a pipe. The path "-" is standard input. */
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

/* A module as the dynamic loader lists it. */
struct core_module {
    struct range range; /* with its .bss; empty if only the start is known */
    uint64_t bias, dynamic;
    char *path;
    bool is_listed; /* NT_FILE has its mappings */
};

struct core {
    struct memory
        memory; /* only the bytes that the file has; first, so that a reader finds the core */
    struct snapshot *snapshot;
    const struct capture_options *options;
    const char *path;
    struct mapped_file file;
    uint64_t whole_size;                  /* the size that the headers imply */
    VECTOR(struct core_segment) segments; /* in address order, not overlapping */
    mapping_list file_mappings;           /* from NT_FILE, also sorted; without permissions */
    VECTOR(struct core_module) loaded;    /* the program first */
    bool lacks_libraries;                 /* the loader's list was not found */
    struct file_image saved_note;
    uint64_t missing_bytes; /* of memory that the file should have and lacks */
    bool lacks_stacks;      /* a thread's stack was written as zeros */
    bool lacks_notes;       /* notes are cut off or damaged, so threads may be missing */
};

/* Maps the core's file, after expanding it if necessary. */
struct error *core_open_input(struct core *core);

void core_read_notes(struct core *core, struct file_image notes, uint64_t alignment);

/* Makes the snapshot's mappings, extents and residency from the segments and NT_FILE. */
struct error *core_build_memory(struct core *core);

/* The part of the segment that the file has, in whole pages. */
struct range core_segment_present(const struct core *core, const struct core_segment *segment);

/* Fills in `loaded`. */
void core_read_link_map(struct core *core);

/* The part of IMAGE that does not fit the core, or NULL if IMAGE can be the module's file. */
const char *core_check_layout(const struct core *core, const struct core_module *loaded,
                              struct file_image image);

/* Appends the file mappings of a module in `loaded`. FILE may have no image. */
void core_infer_mappings(const struct core *core, const struct core_module *loaded,
                         struct mapped_file file, mapping_list *out);

/* Finds the files of the modules, and adds the file mappings that NT_FILE lacks. */
void core_find_files(struct core *core);

/* Finds the modules among the snapshot's mappings. */
void core_find_modules(struct core *core);

/* Fills in the snapshot from the note and segments of a saved snapshot. */
struct error *core_read_saved(struct core *core);

#endif
