#include "inspector/target/live/code_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/map.h"
#include "inspector/target/system/pages.h"

struct code_file {
    const struct mapping *code, *header; /* the header is NULL if it is not mapped */
    struct mapped_file file;
};

struct code_files {
    VECTOR(struct code_file) list;
    struct map by_identity;
};

static uint64_t identity(const struct mapping *mapping)
{
    return mapping->inode ^ mapping->device << 44;
}

static struct code_file *file_of(const struct code_files *files, const struct mapping *mapping)
{
    uint32_t index = map_get(&files->by_identity, identity(mapping));
    return index == MAP_ABSENT || mapping->type != MAPPING_FILE || mapping->shared
               ? NULL
               : &files->list.items[index];
}

static void add_file_pages(const struct copier *copier, const struct mapping *mapping,
                           struct range range, copy_list *copies)
{
    page_run_list runs = {0};
    pages_scan(copier->pagemap_fd, mapping, range, &runs);
    VECTOR_EACH (run, &runs)
        if (run->state == PAGE_FILE)
            VECTOR_PUSH(copies, (struct copy){run->range, .resident = true});
    VECTOR_DEINIT(&runs);
}

/* The path may name a newer file by now. But an overlay can change the inode of the same file. */
static bool is_same_file(const struct snapshot *snapshot, const struct code_file *wanted, int fd)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_ino == wanted->code->inode &&
        status.st_dev == wanted->code->device)
        return true;
    uint8_t loaded[MIN_PAGE_BYTES];
    if (!wanted->header ||
        !memory_read(&snapshot->memory, wanted->header->range.start, sizeof loaded, loaded))
        return status.st_ino == wanted->code->inode && !wanted->code->deleted;
    struct file_image image = file_image_map(fd);
    AUTO_FREE char *build_id = module_build_id_of_image(image);
    AUTO_FREE char *loaded_id =
        module_build_id_of_image((struct file_image){loaded, MIN_PAGE_BYTES});
    /* The recorder changes a small library's first page, which has its symbols. */
    bool same =
        build_id && loaded_id
            ? strcmp(build_id, loaded_id) == 0
            : (build_id || (status.st_ino == wanted->code->inode && !wanted->code->deleted)) &&
                  image.bytes && memcmp(image.bytes, loaded, MIN(image.size, sizeof loaded)) == 0;
    file_image_unmap(image);
    return same;
}

static int open_file(const struct snapshot *snapshot, const struct code_file *wanted)
{
    const struct mapping *code = wanted->code;
    /* map_files opens even a deleted file, but needs privilege. */
    AUTO_FREE char *mapped = format_text("/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                         snapshot->reader_tid, code->range.start, code->range.end);
    AUTO_FREE char *executable = format_text("/proc/%d/exe", snapshot->reader_tid);
    /* A file that was loaded before a chroot has a path relative to whymem's own root. */
    const struct {
        int root;
        const char *path;
    } places[] = {{AT_FDCWD, mapped},
                  {snapshot->debug_search.root, code->path},
                  {AT_FDCWD, executable},
                  {AT_FDCWD, code->path}};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        int fd = file_open_regular(places[i].root, places[i].path);
        struct stat status;
        /* The target is running again, so even map_files may show another file by now. */
        if (fd >= 0 && ((i == 0 && fstat(fd, &status) == 0 && status.st_ino == code->inode) ||
                        is_same_file(snapshot, wanted, fd)))
            return fd;
        cleanup_close(&fd);
    }
    return -1;
}

static void list_files(const struct snapshot *snapshot, struct code_files *files)
{
    /* A JVM's class archives are the only files that it maps writable at a nonzero offset. */
    bool is_jvm = mapping_list_has_file(&snapshot->mappings, "libjvm.so");
    VECTOR_EACH (mapping, &snapshot->mappings) {
        bool is_archive = is_jvm && mapping->writable && mapping->file_offset;
        if (mapping->type == MAPPING_FILE && (mapping->executable || is_archive) &&
            !mapping->shared && !file_of(files, mapping)) {
            map_put(&files->by_identity, identity(mapping), (uint32_t)files->list.count);
            VECTOR_PUSH(&files->list, (struct code_file){.code = mapping});
        }
    }
}

void code_files_open(struct copier *copier, bool fault_in)
{
    struct snapshot *snapshot = copier->snapshot;
    struct code_files files = {0};
    copy_list copies = {0};
    list_files(snapshot, &files);
    VECTOR_EACH (mapping, &snapshot->mappings) {
        struct code_file *file = file_of(&files, mapping);
        uint64_t start = mapping->range.start;
        if (file && !file->header && !mapping->file_offset) {
            file->header = mapping;
            add_file_pages(copier, mapping, (struct range){start, start + MIN_PAGE_BYTES}, &copies);
        } else if (strcmp(mapping->path, "[vdso]") == 0) {
            copier_copy_vdso(copier, mapping->range);
        }
    }
    copier_copy(copier, &copies);
    copier_publish(copier);

    VECTOR_EACH (file, &files.list) {
        int fd = open_file(snapshot, file);
        if (fd < 0)
            continue;
        file->file = (struct mapped_file){fd, file_image_map(fd)};
        VECTOR_PUSH(&snapshot->files, file->file);
    }
    range_list copied = {0}, wanted = {0};
    VECTOR_EACH (extent, &snapshot->extents)
        range_list_append(&copied, extent->range);
    VECTOR_EACH (mapping, &snapshot->mappings) {
        const struct code_file *file = file_of(&files, mapping);
        if (file)
            mapping->file = file->file;
        if (!file || mapping->file.image.bytes || !mapping->readable)
            continue;
        wanted.count = 0;
        range_subtract(mapping->range, &copied, &wanted);
        VECTOR_EACH (range, &wanted) {
            if (fault_in)
                VECTOR_PUSH(&copies, (struct copy){.range = *range});
            else
                add_file_pages(copier, mapping, *range, &copies);
        }
    }
    copier_copy(copier, &copies);
    copier_publish(copier);
    VECTOR_DEINIT(&copied);
    VECTOR_DEINIT(&wanted);
    VECTOR_DEINIT(&files.list);
    map_deinit(&files.by_identity);
}

int code_files_open_mapped(const struct snapshot *snapshot, const struct mapping *mapping)
{
    return open_file(snapshot, &(struct code_file){.code = mapping});
}
