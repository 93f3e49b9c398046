/* A core leaves out the code and constants of its modules. This finds the files that have them. */
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "inspector/target/core/core.h"
#include "inspector/target/recorder_image.h"
#include "symbols/symbols.h"

struct search {
    struct core *core;
    const struct core_module *module;
    uint8_t page[MIN_PAGE_BYTES]; /* the file's first page, which a core keeps for the build id */
    bool has_page;
    char *build_id;
    struct mapped_file found;
    char *refusal;
};

/* The names of the modules that need a warning. */
struct outcome {
    string_list missing, unproven;
};

/* Returns NULL if the image is the module's file, and otherwise why it is not. */
static char *compare(const struct search *search, struct file_image image)
{
    if (!search->has_page) {
        const char *part = core_check_layout(search->core, search->module, image);
        return part ? format_text("its %s does not match the core", part) : NULL;
    }
    AUTO_FREE char *build_id = module_build_id_of_image(image);
    if (search->build_id ? build_id && strcmp(build_id, search->build_id) == 0
                         : image.bytes && memcmp(image.bytes, search->page,
                                                 MIN(image.size, MIN_PAGE_BYTES)) == 0)
        return NULL;
    return format_text("it has the build id %s, and the process ran %s",
                       build_id ? build_id : "(none)",
                       search->build_id ? search->build_id : "another build");
}

/* Takes ownership of FD. */
static void try_file(struct search *search, int fd, const char *path)
{
    if (fd < 0)
        return;
    struct file_image image = file_image_map(fd);
    AUTO_FREE char *difference = compare(search, image);
    if (!difference) {
        search->found = (struct mapped_file){fd, image};
        return;
    }
    if (!search->refusal)
        search->refusal = format_text("%s is not used: %s", path, difference);
    file_image_unmap(image);
    close(fd);
}

static void try_path(struct search *search, int root, const char *directory, const char *name)
{
    const char *sysroot = root == AT_FDCWD ? "" : search->core->options->sysroot;
    AUTO_FREE char *path =
        concat(directory, *directory && !ends_with(directory, "/") ? "/" : "", name, NULL);
    AUTO_FREE char *shown = concat(sysroot, *sysroot && *path != '/' ? "/" : "", path, NULL);
    if (!search->found.image.bytes)
        try_file(search, file_open_regular(root, path), shown);
}

static void try_places(struct search *search)
{
    const struct snapshot *snapshot = search->core->snapshot;
    const struct capture_options *options = search->core->options;
    const char *path = search->module->path, *name = lbasename(path),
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
        recorder_image_write(fd, NULL, false);
        try_file(search, fd, "whymem's own recorder");
    }
    if (!search->found.image.bytes && search->build_id)
        try_file(search, symbols_fetch_file(search->build_id), name);
}

static struct mapped_file find_file(struct core *core, const struct core_module *module,
                                    struct outcome *outcome)
{
    struct snapshot *snapshot = core->snapshot;
    struct search search = {core, .module = module};
    search.has_page = memory_read(&core->memory, module->range.start, MIN_PAGE_BYTES, search.page);
    if (search.has_page && memcmp(search.page, ELFMAG, SELFMAG) != 0)
        return search.found;
    search.build_id = module_build_id_of_image((struct file_image){search.page, MIN_PAGE_BYTES});
    try_places(&search);
    if (search.found.image.bytes) {
        VECTOR_PUSH(&snapshot->files, search.found);
        if (!search.has_page)
            string_list_add(&outcome->unproven, "%s", lbasename(module->path));
    } else {
        string_list_add(&outcome->missing, "%s", lbasename(module->path));
        if (search.refusal)
            doubts_add(&snapshot->doubts, DOUBT_SNAPSHOT_NOTE, "%s", search.refusal);
    }
    free(search.build_id);
    free(search.refusal);
    return search.found;
}

/* Whether the file that begins with HEADER may be a module, and the core has something to check a
 * file against. Adds to MODULE what the loader knows of it. */
static bool may_be_module(const struct core *core, const struct mapping *header,
                          struct core_module *module)
{
    bool has_code = false, has_data = false;
    uint8_t byte;
    for (const struct mapping *mapping = header;
         mapping < core->file_mappings.items + core->file_mappings.count &&
         mapping->inode == header->inode;
         mapping++) {
        const struct core_segment *dumped = RANGE_FIND(&core->segments, mapping->range.start);
        has_code |= (dumped && (dumped->flags & PF_X)) ||
                    range_contains(mapping->range, snapshot_auxiliary(core->snapshot, AT_ENTRY));
        has_data |= memory_read(&core->memory, mapping->range.end - 1, 1, &byte);
    }
    VECTOR_EACH (loaded, &core->loaded) {
        if (loaded->range.start == header->range.start) {
            if (!loaded->is_listed)
                return false;
            module->range = loaded->range;
            module->dynamic = loaded->dynamic;
            has_code = true;
        }
    }
    return (has_code && has_data) || memory_read(&core->memory, header->range.start, 1, &byte);
}

static void find_listed_files(struct core *core, struct outcome *outcome)
{
    mapping_list *mappings = &core->file_mappings;
    CLEANUP(map_deinit) struct map headers = {0};
    VECTOR_EACH (mapping, mappings) {
        uint32_t header = map_get(&headers, mapping->inode);
        struct core_module module = {
            {mapping->range.start, mapping->range.start}, .path = mapping->path, .is_listed = true};
        if (header != MAP_ABSENT) {
            mapping->file = mappings->items[header].file;
        } else if (!mapping->file_offset && !mapping->shared &&
                   may_be_module(core, mapping, &module)) {
            map_put(&headers, mapping->inode, (uint32_t)(mapping - mappings->items));
            mapping->file = find_file(core, &module, outcome);
        }
        /* A library can be loaded from /dev/shm or a memfd, too. */
        if (mapping->type == MAPPING_SHARED_MEMORY && mapping->file.image.bytes)
            mapping->type = MAPPING_FILE;
    }
}

/* Linux before 3.7 and old gdbs write no NT_FILE. Some gdbs list only what they dump. */
static void find_unlisted_files(struct core *core, struct outcome *outcome)
{
    mapping_list all = {0}, kept = {0};
    VECTOR_EACH (module, &core->loaded)
        if (!module->is_listed && module->range.start)
            core_infer_mappings(core, module, find_file(core, module, outcome), &all);
    mapping_list_normalize(&all);
    VECTOR_EACH (mapping, &core->file_mappings) {
        if (RANGE_OVERLAPS(&all, mapping->range))
            free(mapping->path);
        else
            VECTOR_PUSH(&kept, *mapping);
    }
    VECTOR_EACH (mapping, &kept)
        VECTOR_PUSH(&all, *mapping);
    VECTOR_SORT(&all, range_compare);
    VECTOR_DEINIT(&kept);
    VECTOR_DEINIT(&core->file_mappings);
    core->file_mappings = all;
}

static char *list_some(const string_list *names)
{
    enum { MAX_LISTED = 5 };
    string_list listed = {names->items, MIN(names->count, MAX_LISTED), 0};
    AUTO_FREE char *text = string_list_join(&listed, ", ");
    return concat(text, names->count > MAX_LISTED ? " and others" : "", NULL);
}

static void warn(struct core *core, const struct outcome *outcome)
{
    doubt_list *doubts = &core->snapshot->doubts;
    AUTO_FREE char *missing = list_some(&outcome->missing);
    AUTO_FREE char *unproven = list_some(&outcome->unproven);
    if (outcome->missing.count)
        doubts_add(doubts, DOUBT_SNAPSHOT_NOTE,
                   "no file was found for %s, so names, types and stacks are incomplete. Point "
                   "--sysroot at a copy of the process's root directory, point --exe at its "
                   "program, or set DEBUGINFOD_URLS",
                   missing);
    if (outcome->unproven.count)
        doubts_add(doubts, DOUBT_SNAPSHOT_NOTE,
                   "the core has no build id for %s. The files that were found match its layout, "
                   "but names may be wrong if they were rebuilt since",
                   unproven);
}

void core_find_files(struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    const struct mapping *program =
        RANGE_FIND(&core->file_mappings, snapshot_auxiliary(snapshot, AT_ENTRY));
    snapshot->executable_path = copy_optional(program && *program->path ? program->path
                                              : core->loaded.count      ? core->loaded.items->path
                                                                        : NULL);
    if (!core->file_mappings.count && !core->lacks_notes &&
        (core->lacks_libraries || !core->loaded.count))
        doubts_add(&snapshot->doubts, DOUBT_SNAPSHOT_NOTE,
                   "the core does not list its mapped files, and the dynamic loader's list was not "
                   "found in it, so the libraries are unknown");
    struct outcome outcome = {0};
    find_listed_files(core, &outcome);
    find_unlisted_files(core, &outcome);
    warn(core, &outcome);
    string_list_deinit(&outcome.missing);
    string_list_deinit(&outcome.unproven);
}
