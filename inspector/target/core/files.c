/* A core leaves out the code and constants of its modules. This finds the files that have them. */
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "inspector/target/core/core.h"
#include "inspector/target/modules.h"
#include "inspector/target/recorder_image.h"
#include "symbols/symbols.h"

struct search {
    struct core *core;
    const struct mapping *header;
    uint8_t page[MIN_PAGE_BYTES]; /* the file's first page, which a core keeps for the build id */
    char *build_id;
    struct mapped_file found;
    char *refusal;
};

/* Takes ownership of FD. */
static void try_file(struct search *search, int fd, const char *path)
{
    if (fd < 0)
        return;
    struct file_image image = file_image_map(fd);
    AUTO_FREE char *build_id = module_build_id_of_image(image);
    if (search->build_id ? build_id && strcmp(build_id, search->build_id) == 0
                         : image.bytes && memcmp(image.bytes, search->page,
                                                 MIN(image.size, MIN_PAGE_BYTES)) == 0) {
        search->found = (struct mapped_file){fd, image};
        return;
    }
    if (!search->refusal)
        search->refusal = format_text(
            "%s is not used: it has the build id %s, and the process ran %s", path,
            build_id ? build_id : "(none)", search->build_id ? search->build_id : "another build");
    file_image_unmap(image);
    close(fd);
}

static void try_path(struct search *search, int root, const char *directory, const char *name)
{
    const char *sysroot = root == AT_FDCWD ? "" : search->core->options->sysroot;
    AUTO_FREE char *path = concat(directory, *directory ? "/" : "", name, NULL);
    AUTO_FREE char *shown = concat(sysroot, *sysroot && *path != '/' ? "/" : "", path, NULL);
    if (!search->found.image.bytes)
        try_file(search, file_open_regular(root, path), shown);
}

static void try_places(struct search *search)
{
    const struct snapshot *snapshot = search->core->snapshot;
    const struct capture_options *options = search->core->options;
    const char *path = search->header->path, *name = lbasename(path),
               *core_path = search->core->path;
    if (options->executable && snapshot->executable_path &&
        strcmp(path, snapshot->executable_path) == 0) {
        try_path(search, AT_FDCWD, "", options->executable);
        /* The user named this file, so warn even if the right file is found elsewhere. */
        if (search->refusal)
            doubts_add(&search->core->snapshot->doubts, DOUBT_SNAPSHOT_NOTE, "%s", search->refusal);
    }
    try_path(search, snapshot->debug_search.root, "", path);
    if (options->sysroot)
        try_path(search, snapshot->debug_search.root, "", name);
    VECTOR_EACH (directory, options->debug_directories)
        try_path(search, AT_FDCWD, *directory, name);
    AUTO_FREE char *beside = xstrndup(core_path, (size_t)(lbasename(core_path) - core_path));
    try_path(search, AT_FDCWD, *beside ? beside : ".", name);
    if (!search->found.image.bytes && ends_with(path, RECORDER_FILE)) {
        int fd = memfd_create(RECORDER_FILE, MFD_CLOEXEC);
        recorder_image_write(fd, NULL);
        try_file(search, fd, "whymem's own recorder");
    }
    if (!search->found.image.bytes && search->build_id)
        try_file(search, symbols_fetch_file(search->build_id), name);
}

/* Adds the module's name to MISSING if there is no file for it. */
static struct mapped_file find_file(struct core *core, const struct mapping *header,
                                    string_list *missing)
{
    struct snapshot *snapshot = core->snapshot;
    struct search search = {core, .header = header};
    if (!memory_read(&snapshot->memory, header->range.start, MIN_PAGE_BYTES, search.page) ||
        memcmp(search.page, ELFMAG, SELFMAG) != 0)
        return search.found;
    search.build_id = module_build_id_of_image((struct file_image){search.page, MIN_PAGE_BYTES});
    try_places(&search);
    if (search.found.image.bytes) {
        VECTOR_PUSH(&snapshot->files, search.found);
    } else {
        string_list_add(missing, "%s", lbasename(header->path));
        if (search.refusal)
            doubts_add(&snapshot->doubts, DOUBT_SNAPSHOT_NOTE, "%s", search.refusal);
    }
    free(search.build_id);
    free(search.refusal);
    return search.found;
}

static void warn_of_missing(struct core *core, string_list *missing)
{
    enum { MAX_LISTED = 5 };
    string_list listed = {missing->items, MIN(missing->count, MAX_LISTED), 0};
    AUTO_FREE char *names = string_list_join(&listed, ", ");
    if (missing->count)
        doubts_add(&core->snapshot->doubts, DOUBT_SNAPSHOT_NOTE,
                   "no file was found for %s%s, so names, types and stacks are incomplete. Point "
                   "--sysroot at a copy of the process's root directory, point --exe at its "
                   "program, or set DEBUGINFOD_URLS",
                   names, missing->count > MAX_LISTED ? " and others" : "");
    if (!core->file_mappings.count && !core->lacks_notes)
        doubts_add(&core->snapshot->doubts, DOUBT_SNAPSHOT_NOTE,
                   "the core does not list its mapped files, so no modules are known. Either Linux "
                   "is older than 3.7, or the list exceeded kernel.core_file_note_size_limit");
}

void core_find_modules(struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    CLEANUP(string_list_deinit) string_list missing = {0};
    CLEANUP(map_deinit) struct map headers = {0};
    VECTOR_EACH (mapping, &snapshot->mappings) {
        if (!mapping->inode || mapping->shared)
            continue;
        uint32_t header = map_get(&headers, mapping->inode);
        if (header != MAP_ABSENT) {
            mapping->file = snapshot->mappings.items[header].file;
        } else if (!mapping->file_offset) {
            map_put(&headers, mapping->inode, (uint32_t)(mapping - snapshot->mappings.items));
            mapping->file = find_file(core, mapping, &missing);
        }
        /* A library can be loaded from /dev/shm or a memfd, too. */
        if (mapping->type == MAPPING_SHARED_MEMORY && mapping->file.image.bytes)
            mapping->type = MAPPING_FILE;
    }
    warn_of_missing(core, &missing);
    modules_find(snapshot);
    VECTOR_EACH (mapping, &snapshot->mappings) {
        const struct core_segment *dumped = RANGE_FIND(&core->segments, mapping->range.start);
        const struct module *module = module_at(&snapshot->modules, mapping->range.start);
        /* The kernel leaves out shared file mappings, although they may hold pointers. */
        if (dumped && !dumped->size && mapping->writable && mapping->inode && !module)
            doubts_add_silent(&snapshot->doubts, DOUBT_UNSEARCHED)->bytes +=
                range_size(mapping->range);
        if (dumped)
            continue;
        const struct module_segment *segment =
            module ? module_segment_at(module, mapping->range.start) : NULL;
        mapping->executable = segment && segment->executable;
    }
}
