/*
 * What the open descriptors keep alive. No file is opened through /proc/PID/fd: that would add a
 * reader to a pipe, break a lease, or wake inotify. Where stat does not tell enough, pidfd_getfd
 * lends the process's own open file for one system call.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/progress.h"
#include "inspector/target/outside/parts.h"
#include "inspector/target/system/mapping.h"

/* A close that falls within a loan takes effect only when the loan ends. A program closes an end of
 * most pipes right after it makes them, so a new pipe is left alone for this long. */
#define SETTLING_TIME (20 * MILLISECOND)

struct open_file {
    int number;
    uint64_t device, inode, bytes;
    uint64_t made; /* in nanoseconds since 1970; some kernels update it at each write */
};

struct listing {
    struct outside_reader *reader;
    int directory, pidfd;
    VECTOR(struct open_file) pipes, disk_files;
};

/* With AT_STATX_DONT_SYNC, the server of a network file system is not asked, and cannot hang us. */
static bool look_at(const struct listing *listing, int number, struct statx *out)
{
    char name[16];
    snprintf(name, sizeof name, "%d", number);
    return statx(listing->directory, name, AT_STATX_DONT_SYNC,
                 STATX_TYPE | STATX_INO | STATX_BLOCKS | STATX_NLINK | STATX_CTIME, out) == 0;
}

static uint64_t device_of(const struct statx *file)
{
    return makedev(file->stx_dev_major, file->stx_dev_minor);
}

/* Returns -1 with EBADF if the process has closed the file since it was listed. */
static int borrow(const struct listing *listing, const struct open_file *file)
{
    struct statx now;
    if (!look_at(listing, file->number, &now) || now.stx_ino != file->inode ||
        device_of(&now) != file->device) {
        errno = EBADF;
        return -1;
    }
    errno = ENOSYS;
    return listing->pidfd < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, listing->pidfd, file->number, 0);
}

static char *read_path(const struct listing *listing, int number)
{
    char *path = file_read_link("/proc/%d/fd/%d", listing->reader->tid, number);
    return path ? path : xstrdup("");
}

static void add_regular(struct listing *listing, struct open_file file, bool is_deleted)
{
    struct outside_reader *reader = listing->reader;
    if (map_get(&reader->disks, file.device) != MAP_ABSENT || major(file.device)) {
        if (reader->wants_open_files && file.bytes >= MIB)
            VECTOR_PUSH(&listing->disk_files, file);
        return;
    }
    bool is_tmpfs = reader_is_tmpfs(reader, file.device);
    if (!file.bytes || (!is_tmpfs && !is_deleted))
        return;
    AUTO_FREE char *path = read_path(listing, file.number);
    path_strip_deleted(path);
    if (is_tmpfs || starts_with(path, "/memfd:"))
        outside_add(reader->out,
                    (struct outside_object){is_tmpfs ? OUTSIDE_TMPFS_FILE : OUTSIDE_MEMFD,
                                            file.device, file.inode, path + !is_tmpfs, file.bytes,
                                            .descriptor = file.number,
                                            .is_deleted = is_tmpfs && is_deleted});
}

static void add_descriptor(struct listing *listing, int number)
{
    struct outside_reader *reader = listing->reader;
    struct statx status;
    if (!look_at(listing, number, &status))
        return;
    reader->out->descriptor_count++;
    struct open_file file = {number, device_of(&status), status.stx_ino,
                             allocated_bytes(status.stx_blocks),
                             (uint64_t)status.stx_ctime.tv_sec * SECOND + status.stx_ctime.tv_nsec};
    if (S_ISREG(status.stx_mode)) {
        add_regular(listing, file, !status.stx_nlink);
    } else if (S_ISFIFO(status.stx_mode)) {
        VECTOR_PUSH(&listing->pipes, file);
    } else if (S_ISSOCK(status.stx_mode) && map_get(&reader->sockets, file.inode) == MAP_ABSENT) {
        map_put(&reader->sockets, file.inode, (uint32_t)number);
        VECTOR_PUSH(&reader->socket_list, (struct open_descriptor){number, file.inode});
    }
}

static int compare_inodes(const void *left, const void *right)
{
    const struct open_file *first = left, *second = right;
    int order = COMPARE(first->device, second->device);
    order = order ? order : COMPARE(first->inode, second->inode);
    return order ? order : COMPARE(first->number, second->number);
}

static bool repeats_previous(const struct open_file *first, const struct open_file *file)
{
    return file > first && file[-1].inode == file->inode && file[-1].device == file->device;
}

/* Returns false if the kernel refuses. */
static bool measure_pipe(const struct listing *listing, const struct open_file *pipe, int *queued)
{
    AUTO_CLOSE int fd = borrow(listing, pipe);
    if (fd < 0)
        return errno == EBADF;
    /* This fails only for a descriptor with O_PATH, which keeps nothing alive. */
    ioctl(fd, FIONREAD, queued);
    return true;
}

static void add_pipes(struct listing *listing)
{
    struct outside *out = listing->reader->out;
    uint64_t now = clock_calendar(), settled = 0;
    bool may_wait = listing->reader->may_wait;
    VECTOR_EACH (pipe, &listing->pipes)
        settled = MAX(settled, pipe->made + SETTLING_TIME);
    if (may_wait && settled > now)
        clock_sleep(MIN(settled - now, SETTLING_TIME));
    VECTOR_SORT(&listing->pipes, compare_inodes);
    VECTOR_EACH (pipe, &listing->pipes) {
        int queued = 0;
        if (!repeats_previous(listing->pipes.items, pipe))
            out->unmeasured_pipes += (!may_wait && pipe->made + SETTLING_TIME > now) ||
                                     !measure_pipe(listing, pipe, &queued);
        if (queued <= 0)
            continue;
        AUTO_FREE char *path = read_path(listing, pipe->number);
        path_strip_deleted(path);
        outside_add(out, (struct outside_object){OUTSIDE_PIPE, pipe->device, pipe->inode,
                                                 *path == '/' ? path : "pipes", (uint64_t)queued,
                                                 .descriptor = pipe->number});
    }
}

/* cachestat is in Linux 6.5 and later, and has this number on every processor. */
static bool measure_cache(const struct listing *listing, const struct open_file *file,
                          uint64_t *bytes)
{
    enum { CACHESTAT = 451 };
    uint64_t whole_file[2] = {0}, pages[5];
    if (map_get(&listing->reader->disks, file->device) != DISK_LOCAL)
        return false;
    AUTO_CLOSE int fd = borrow(listing, file);
    if (fd < 0 || syscall(CACHESTAT, fd, whole_file, pages, 0) != 0)
        return false;
    *bytes = pages[0] * native_page_bytes();
    return true;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct open_file *first = left, *second = right;
    int order = COMPARE(second->bytes, first->bytes);
    return order ? order : compare_inodes(left, right);
}

static void add_disk_files(struct listing *listing)
{
    enum { MAX_MEASURED = 256 };
    struct outside *out = listing->reader->out;
    VECTOR_SORT(&listing->disk_files, compare_sizes);
    listing->disk_files.count = MIN(listing->disk_files.count, MAX_MEASURED);
    VECTOR_EACH (file, &listing->disk_files) {
        if (repeats_previous(listing->disk_files.items, file))
            continue;
        AUTO_FREE char *path = read_path(listing, file->number);
        struct outside_file kept = {path, file->number, file->bytes, false};
        kept.is_cached = measure_cache(listing, file, &kept.bytes);
        outside_keep_file(out, &out->open_files, kept);
    }
}

void descriptors_read(struct outside_reader *reader)
{
    AUTO_FREE char *path = format_text("/proc/%d/fd", reader->tid);
    DIR *directory = opendir(path);
    reader->out->is_known = directory;
    if (!directory)
        return;
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, reader->pid, 0);
    struct listing listing = {reader, dirfd(directory),
                              .pidfd = reader->pid == reader->tid ? pidfd : -1};
    for (const struct dirent *entry; (entry = readdir(directory)) && !progress_interrupted();)
        if (*entry->d_name != '.')
            add_descriptor(&listing, (int)strtol(entry->d_name, NULL, 10));
    add_pipes(&listing);
    add_disk_files(&listing);
    VECTOR_DEINIT(&listing.pipes);
    VECTOR_DEINIT(&listing.disk_files);
    closedir(directory);
}
