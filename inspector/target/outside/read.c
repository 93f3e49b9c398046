#include "inspector/target/outside/read.h"

#include "inspector/target/outside/parts.h"
#include "inspector/target/system/proc.h"

static bool find_kind(const struct outside_reader *reader, const struct mapping *mapping,
                      enum outside_kind *kind)
{
    if (mapping->type == MAPPING_ANONYMOUS || mapping->type == MAPPING_SPECIAL)
        return false;
    if (reader_is_tmpfs(reader, mapping->device))
        *kind = OUTSIDE_TMPFS_FILE;
    else if (mapping->deleted && starts_with(mapping->path, "/memfd:"))
        *kind = OUTSIDE_MEMFD;
    else if (mapping->deleted && starts_with(mapping->path, "/SYSV"))
        *kind = OUTSIDE_SYSTEM_V;
    else if (strcmp(mapping->path, "/dev/zero") == 0 || starts_with(mapping->path, "[anon_shmem:"))
        *kind = OUTSIDE_SHARED_MAPPING;
    else
        return false;
    return true;
}

/* A mapping keeps its whole file alive. Only root may follow map_files to learn the file's size. */
static void add_mappings(struct outside_reader *reader, const mapping_list *mappings)
{
    VECTOR_EACH (mapping, mappings) {
        enum outside_kind kind;
        if (!find_kind(reader, mapping, &kind))
            continue;
        uint64_t mapped =
            mapping->resident_bytes - MIN(mapping->resident_bytes, mapping->anonymous_bytes);
        AUTO_FREE char *path = format_text("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, reader->tid,
                                           mapping->range.start, mapping->range.end);
        struct stat file;
        bool has_size =
            kind != OUTSIDE_SYSTEM_V && stat(path, &file) == 0 && file.st_ino == mapping->inode;
        struct outside_object object = {
            kind, kind == OUTSIDE_SYSTEM_V ? 0 : mapping->device, mapping->inode,
            kind == OUTSIDE_SHARED_MAPPING ? "anonymous shared memory"
                                           : mapping->path + (kind == OUTSIDE_MEMFD),
            has_size ? allocated_bytes((uint64_t)file.st_blocks) : mapped,
            /* The size includes pages in swap, which count as swap here. */
            mapped + (has_size && mapping->shared ? mapping->swapped_bytes : 0), NO_DESCRIPTOR,
            .is_deleted = kind == OUTSIDE_TMPFS_FILE && mapping->deleted, .is_mapped = true};
        outside_add(reader->out, object);
    }
}

static void add_counters(struct outside_reader *reader, const mapping_list *mappings)
{
    AUTO_FREE char *status = file_read_text("/proc/%d/status", reader->tid);
    uint64_t swapped = 0;
    VECTOR_EACH (mapping, mappings)
        swapped += mapping->swapped_bytes;
    struct outside_object object = {
        OUTSIDE_PAGE_TABLES, .inode = (uint64_t)reader->pid, .name = "page tables",
        .bytes = KIB * proc_field_number(status, "VmPTE:"), .descriptor = NO_DESCRIPTOR};
    outside_add(reader->out, object);
    object.kind = OUTSIDE_SWAP;
    object.name = "swap";
    object.bytes = swapped;
    if (swapped)
        outside_add(reader->out, object);
}

static void read_parts(pid_t pid, pid_t tid, const mapping_list *mappings,
                       const struct cgroup *cgroup, bool may_wait, bool wants_loose,
                       struct outside *out)
{
    *out = (struct outside){.is_known = true};
    struct outside_reader reader = {
        pid,
        tid,
        out,
        mapping_list_anonymous_bytes(mappings),
        may_wait,
        .wants_open_files = cgroup && cgroup_is_large_part(cgroup, cgroup->page_cache_bytes)};
    tmpfs_find_mounts(&reader);
    descriptors_read(&reader);
    sockets_read(&reader);
    add_mappings(&reader, mappings);
    add_counters(&reader, mappings);
    outside_normalize(out);
    segments_read(&reader, wants_loose ? cgroup : NULL);
    outside_normalize(out);
    if (cgroup && wants_loose)
        tmpfs_read_files(&reader, cgroup);
    VECTOR_DEINIT(&reader.mounts);
    VECTOR_DEINIT(&reader.socket_list);
    map_deinit(&reader.disks);
    map_deinit(&reader.sockets);
}

void outside_read(pid_t pid, pid_t tid, const mapping_list *mappings, const struct cgroup *cgroup,
                  bool may_wait, struct outside *out)
{
    read_parts(pid, tid, mappings, cgroup, may_wait, true, out);
}

void outside_read_own(pid_t pid, pid_t tid, const mapping_list *mappings,
                      const struct cgroup *cgroup, struct outside *out)
{
    read_parts(pid, tid, mappings, cgroup, true, false, out);
}

void outside_read_loose(pid_t tid, uint64_t anonymous_bytes, const struct cgroup *cgroup,
                        struct outside *joined)
{
    struct outside_reader reader = {tid, tid, joined, .anonymous_bytes = anonymous_bytes};
    tmpfs_find_mounts(&reader);
    segments_read(&reader, cgroup);
    outside_normalize(joined);
    tmpfs_read_files(&reader, cgroup);
    VECTOR_DEINIT(&reader.mounts);
    map_deinit(&reader.disks);
}
