#include "inspector/target/jit_map.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "inspector/target/system/proc.h"

/* Anyone can write to /tmp, and a map may be left over from an earlier process with this pid. */
static const char *find_fault(int fd, const struct process *process,
                              const struct proc_status *status)
{
    struct stat file;
    struct timespec uptime;
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    uint64_t age =
        (uint64_t)uptime.tv_sec + 2 - process->start_time / (uint64_t)sysconf(_SC_CLK_TCK);
    if (fstat(fd, &file) != 0)
        return strerror(errno);
    if (file.st_uid && file.st_uid != status->user && file.st_uid != status->effective_user)
        return "it belongs to another user";
    return (uint64_t)file.st_mtime + age < clock_calendar() / SECOND
               ? "it is older than the process"
               : NULL;
}

void jit_map_find(struct snapshot *snapshot, const struct process *process)
{
    struct proc_status status;
    if (!proc_read_status(process->pid, &status))
        return;
    AUTO_FREE char *path = format_text("/tmp/perf-%d.map", status.own_id);
    AUTO_CLOSE int fd = file_open_regular(snapshot->debug_search.root, path);
    const char *fault = fd >= 0           ? find_fault(fd, process, &status)
                        : errno == EACCES ? strerror(errno)
                                          : "it is not a regular file";
    if (!fault) {
        snapshot->perf_map = (struct perf_map){xstrdup(path), .image = file_image_map(fd)};
        return;
    }
    struct stat entry;
    AUTO_FREE char *from_here = format_text("/proc/%d/root%s", snapshot->reader_tid, path);
    if (lstat(from_here, &entry) == 0)
        string_list_add(
            &snapshot->perf_map.warnings,
            "the perf map %s is not used: %s. To use it anyway, name it with --perf-map", path,
            fd < 0 && S_ISLNK(entry.st_mode)
                ? "it is a link that leads to no file inside the process's root"
                : fault);
}

struct error *jit_map_open(struct snapshot *snapshot, const char *path)
{
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path);
    if (fd < 0)
        return error_create(ERROR_USAGE, "--perf-map: '%s' is not a readable regular file", path);
    perf_map_deinit(&snapshot->perf_map);
    snapshot->perf_map = (struct perf_map){xstrdup(path), .image = file_image_map(fd)};
    return NULL;
}
