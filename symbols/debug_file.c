#include "symbols/debug_file.h"

#include <fcntl.h>
#include <zlib.h>

#include "symbols/module_symbols.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"

struct search {
    struct module *module;
    const char *link; /* the name in .gnu_debuglink, or NULL */
    GElf_Word link_crc;
    int fd;
    char *path;
};

static bool belongs(const struct search *search, int fd)
{
    struct file_image image = file_image_map(fd);
    bool same;
    if (search->module->build_id) {
        AUTO_FREE char *build_id = module_build_id_of_image(image);
        same = build_id && strcmp(build_id, search->module->build_id) == 0;
    } else {
        same = image.bytes && crc32_z(0, image.bytes, image.size) == search->link_crc;
    }
    file_image_unmap(image);
    return same;
}

/* Takes PATH. */
static void try_path(struct search *search, int root, char *path)
{
    struct module_symbols *symbols = search->module->symbols;
    bool itself = strcmp(path, search->module->path) == 0;
    int fd = search->fd < 0 && !itself ? file_open_regular(root, path) : -1;
    if (fd >= 0 && belongs(search, fd)) {
        search->fd = fd;
        search->path = path;
        return;
    }
    if (fd >= 0 && !symbols->problem)
        symbols->problem = format_text("%s is from another build, and is not used", path);
    cleanup_close(&fd);
    free(path);
}

static void try_directory(struct search *search, int root, const char *directory,
                          const char *module_directory)
{
    const char *build_id = search->module->build_id;
    if (build_id)
        try_path(search, root,
                 format_text("%s/.build-id/%.2s/%s.debug", directory, build_id, build_id + 2));
    if (search->link) {
        try_path(search, root, format_text("%s%s/%s", directory, module_directory, search->link));
        try_path(search, root, format_text("%s/%s", directory, search->link));
    }
}

static void try_paths(struct search *search)
{
    const struct module *module = search->module;
    AUTO_FREE char *beside = xstrndup(module->path, MAX(module->name - module->path, 1) - 1);
    VECTOR_EACH (directory, module->search->directories) {
        try_directory(search, AT_FDCWD, *directory, beside);
        if (module->build_id) {
            try_path(search, AT_FDCWD, format_text("%s/%s.debug", *directory, module->name));
            try_path(search, AT_FDCWD, format_text("%s/%s", *directory, module->name));
        }
    }
    int root = module->search->root;
    try_directory(search, root, SYSTEM_DIRECTORY, beside);
    if (search->link) {
        try_path(search, root, format_text("%s/%s", beside, search->link));
        try_path(search, root, format_text("%s/.debug/%s", beside, search->link));
    }
}

int debug_file_find(Dwfl_Module *handle, void **userdata, const char *name, Dwarf_Addr base,
                    const char *file_name, const char *link, GElf_Word link_crc, char **found)
{
    (void)file_name;
    struct module *module = *userdata;
    struct module_symbols *symbols = module->symbols;
    /* Once it has the DWARF, libdwfl calls again for the file that dwz shares between modules. */
    Dwarf_Addr dwarf_bias;
    dwfl_module_info(handle, NULL, NULL, NULL, &dwarf_bias, NULL, NULL, NULL);
    if (dwarf_bias != (Dwarf_Addr)-1)
        return dwfl_build_id_find_debuginfo(handle, userdata, name, base, NULL, NULL, 0, found);
    /* A miss is asked for again by each part of libdwfl, and debuginfod may be slow to say no. */
    if (symbols->debug_searched)
        return -1;
    symbols->debug_searched = true;

    struct search search = {module, link && !strchr(link, '/') ? link : NULL, link_crc, -1, NULL};
    try_paths(&search);
    /* With no names to go by, this tries only the build id: on this machine, then debuginfod. */
    if (search.fd < 0 && module->build_id)
        search.fd =
            dwfl_standard_find_debuginfo(handle, userdata, name, base, NULL, NULL, 0, &search.path);
    if (search.fd < 0)
        return -1;
    *found = search.path;
    symbols->debug_file =
        search.path ? xstrdup(search.path) : file_read_link("/proc/self/fd/%d", search.fd);
    free(symbols->problem);
    symbols->problem = NULL;
    return search.fd;
}
