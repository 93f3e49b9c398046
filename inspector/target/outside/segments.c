/* System V shared memory, which outlives the processes that use it. */
#include <fcntl.h>
#include <stdio.h>

#include "inspector/target/outside/parts.h"

/* The columns of /proc/sysvipc/shm. */
enum { KEY, ID, CREATOR = 4, LAST_USER, ATTACHED, RESIDENT = 14, COLUMNS };

static int open_table(void)
{
    return open("/proc/sysvipc/shm", O_RDONLY | O_CLOEXEC);
}

void segments_read(struct outside_reader *reader, const struct cgroup *cgroup)
{
    struct outside *out = reader->out;
    int fd = namespace_open(reader->tid, "ipc", open_table);
    FILE *table = fd < 0 ? NULL : fdopen(fd, "r");
    if (!table) {
        cleanup_close(&fd);
        return;
    }
    /* A segment that nobody has attached is the container's if the cgroup pays for that much. */
    uint64_t unexplained = cgroup && !namespace_is_own(reader->tid, "ipc")
                               ? cgroup_tmpfs_beyond(cgroup, outside_tmpfs_bytes(out))
                               : 0;
    const size_t known = out->objects.count;
    for (char line[512]; fgets(line, sizeof line, table);) {
        uint64_t columns[COLUMNS];
        char *rest = line, name[48];
        for (size_t i = 0; i < COLUMNS; i++)
            columns[i] = strtoull(rest, &rest, 10);
        struct outside_object segment = {OUTSIDE_SYSTEM_V, .inode = columns[ID], .name = name,
                                         .bytes = columns[RESIDENT], .descriptor = NO_DESCRIPTOR};
        snprintf(name, sizeof name, "System V segment %" PRIu64, columns[ID]);
        struct outside_object *mapped =
            bsearch(&segment, out->objects.items, known, sizeof segment, outside_compare_keys);
        bool is_own = columns[CREATOR] == (uint64_t)reader->pid ||
                      columns[LAST_USER] == (uint64_t)reader->pid;
        segment.is_loose = true;
        if (mapped) {
            mapped->name = names_keep(&out->names, name);
            mapped->bytes = segment.bytes;
        } else if (segment.bytes && (is_own || (!columns[ATTACHED] &&
                                                cgroup_can_have(unexplained, segment.bytes)))) {
            unexplained -= MIN(unexplained, segment.bytes);
            outside_add(out, segment);
        }
    }
    fclose(table);
}
