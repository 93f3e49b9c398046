#include "inspector/target/system/mapping.h"

static enum mapping_type classify(const struct mapping *mapping)
{
    static const char *const memory_paths[] = {"/dev/zero",    "/dev/shm/",      "/run/shm/",
                                               "/SYSV",        "/memfd:",        "/anon_hugepage",
                                               "[anon_shmem:", "/dev/hugepages/"};
    const char *path = mapping->path;
    if (!*path || starts_with(path, "[heap]") || starts_with(path, "[stack") ||
        starts_with(path, "[anon:"))
        return MAPPING_ANONYMOUS;
    if (!mapping->shared && (starts_with(path, "/dev/zero") || starts_with(path, "/anon_hugepage")))
        return MAPPING_ANONYMOUS;
    for (size_t i = 0; i < ARRAY_SIZE(memory_paths); i++)
        if (starts_with(path, memory_paths[i]))
            return mapping->shared ? MAPPING_SHARED_MEMORY : MAPPING_FILE;
    bool ordinary = *path == '/' && !starts_with(path, "/dev/") && !starts_with(path, "/sys/");
    return ordinary ? MAPPING_FILE : MAPPING_SPECIAL;
}

bool path_strip_deleted(char *path)
{
    static const char mark[] = " (deleted)";
    bool deleted = ends_with(path, mark);
    if (deleted)
        path[strlen(path) - strlen(mark)] = '\0';
    return deleted;
}

void mapping_set_path(struct mapping *mapping, const char *path, size_t length)
{
    free(mapping->path);
    mapping->path = xstrndup(path, length);
    mapping->deleted = path_strip_deleted(mapping->path);
    mapping->type = classify(mapping);
}

bool mapping_list_has_file(const mapping_list *mappings, const char *name)
{
    VECTOR_EACH (mapping, mappings)
        if (strcmp(lbasename(mapping->path), name) == 0)
            return true;
    return false;
}

uint64_t mapping_list_anonymous_bytes(const mapping_list *mappings)
{
    uint64_t total = 0;
    VECTOR_EACH (mapping, mappings)
        total += mapping->anonymous_bytes;
    return total;
}

struct range mapping_list_libc_code(const mapping_list *mappings)
{
    /* On an older glibc, the recorder's patches split the code into several mappings. */
    struct range code = {0};
    VECTOR_EACH (mapping, mappings) {
        const char *name = lbasename(mapping->path);
        if (mapping->executable && (module_is_libc_name(name) || starts_with(name, "ld-musl")) &&
            (!code.end || code.end == mapping->range.start))
            code = (struct range){code.end ? code.start : mapping->range.start, mapping->range.end};
    }
    return code;
}

struct footprint mapping_list_footprint(const mapping_list *mappings)
{
    struct footprint all = {0};
    VECTOR_EACH (mapping, mappings) {
        uint64_t own =
            mapping->resident_bytes - MIN(mapping->resident_bytes, mapping->shared_bytes);
        /* The kernel calls a page shared even if only ZGC's other views of it share it. */
        if (mapping_is_java_heap(mapping) && !mapping->hugetlb)
            own = mapping->proportional_bytes;
        all.resident_bytes += mapping->resident_bytes;
        /* The kernel leaves hugetlb pages out of Pss. */
        all.proportional_bytes += mapping->hugetlb ? own : mapping->proportional_bytes;
        all.private_bytes += own;
        all.swapped_bytes += mapping->swapped_bytes;
    }
    return all;
}

void mapping_list_normalize(mapping_list *mappings)
{
    size_t kept = 0;
    VECTOR_SORT(mappings, range_compare);
    VECTOR_EACH (mapping, mappings) {
        if (kept && mapping->range.start < mappings->items[kept - 1].range.end)
            free(mapping->path);
        else
            mappings->items[kept++] = *mapping;
    }
    mappings->count = kept;
}

void mapping_list_deinit(mapping_list *mappings)
{
    VECTOR_EACH (mapping, mappings)
        free(mapping->path);
    VECTOR_DEINIT(mappings);
}
