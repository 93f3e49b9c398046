#include "symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <zlib.h>

#include "base/text.h"
#include "symbols/module.h"
#include "symbols/module_symbols.h"
#include "symbols/symbols.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"

struct search {
    struct module *module;
    const char *build_id; /* if NULL, link_crc identifies the file */
    const char *link;     /* the name in .gnu_debuglink, or NULL */
    GElf_Word link_crc;
    int fd;
    char *path;
    char *rejected; /* the first file that is from another build */
};

/* This also looks in sections, because the file that dwz makes has no segments. */
static char *read_build_id(int fd)
{
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    char *build_id = size > 0 ? text_hex(bytes, (size_t)size) : NULL;
    elf_end(elf);
    return build_id;
}

static bool is_same_build(const struct search *search, int fd)
{
    if (search->build_id) {
        AUTO_FREE char *build_id = read_build_id(fd);
        return build_id && strcmp(build_id, search->build_id) == 0;
    }
    struct file_image image = file_image_map(fd);
    bool same = image.bytes && crc32_z(0, image.bytes, image.size) == search->link_crc;
    file_image_unmap(image);
    return same;
}

/* Takes ownership of PATH. */
static void try_path(struct search *search, int root, char *path)
{
    bool itself = strcmp(path, search->module->path) == 0;
    int fd = search->fd < 0 && !itself ? file_open_regular(root, path) : -1;
    if (fd >= 0 && is_same_build(search, fd)) {
        search->fd = fd;
        search->path = path;
        return;
    }
    if (fd >= 0 && !search->rejected)
        search->rejected = xstrdup(path);
    cleanup_close(&fd);
    free(path);
}

static void try_directory(struct search *search, int root, const char *directory,
                          const char *module_directory)
{
    const char *build_id = search->build_id;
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

/* NAME is absolute, or relative to the directory of the file that has the DWARF. */
static void try_shared_paths(struct search *search, const char *name)
{
    const struct module *module = search->module;
    const char *file = module->symbols->debug_file ? module->symbols->debug_file : module->path;
    const char *below = strstr(name, ".dwz/") ? strstr(name, ".dwz/") : lbasename(name);
    VECTOR_EACH (directory, module->search->directories) {
        try_directory(search, AT_FDCWD, *directory, "");
        try_path(search, AT_FDCWD, format_text("%s/%s", *directory, below));
    }
    int roots[] = {module->search->root, AT_FDCWD};
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        try_directory(search, roots[i], SYSTEM_DIRECTORY, "");
        try_path(search, roots[i], format_text(SYSTEM_DIRECTORY "/%s", below));
        try_path(
            search, roots[i],
            format_text("%.*s%s", *name == '/' ? 0 : (int)(lbasename(file) - file), file, name));
    }
}

int debug_file_open_shared(struct module *module, const char *path, const char *build_id)
{
    struct search search = {module, build_id, .fd = -1};
    try_shared_paths(&search, path);
    free(search.rejected);
    free(search.path);
    return search.fd >= 0 ? search.fd : symbols_fetch_debug_file(build_id);
}

int debug_file_open(struct module *module, Elf *elf)
{
    struct module_symbols *symbols = module->symbols;
    /* debuginfod may be slow to answer, so a failed search is not repeated. */
    if (symbols->debug_searched)
        return symbols->debug_fd;
    symbols->debug_searched = true;

    GElf_Word link_crc = 0;
    const char *link = dwelf_elf_gnu_debuglink(elf, &link_crc);
    struct search search = {module, module->build_id, link && !strchr(link, '/') ? link : NULL,
                            link_crc, .fd = -1};
    try_paths(&search);
    search.link = NULL;
    try_directory(&search, AT_FDCWD, SYSTEM_DIRECTORY, "");
    if (search.fd < 0 && module->build_id)
        search.fd = symbols_fetch_debug_file(module->build_id);
    if (search.fd < 0 && search.rejected)
        symbols->problem =
            format_text("%s is from another build, so it is not used", search.rejected);
    free(search.rejected);
    symbols->debug_file =
        search.path || search.fd < 0 ? search.path : file_read_link("/proc/self/fd/%d", search.fd);
    return symbols->debug_fd = search.fd;
}
