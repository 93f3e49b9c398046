/*
 * Files in the process's tmpfs mounts. The kernel does not tell which cgroup pays for a file. So a
 * mount's files count only if the cgroup pays for that much tmpfs that nothing else explains.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "base/progress.h"
#include "inspector/target/outside/parts.h"
#include "inspector/target/system/proc.h"

/* For all mounts together, and for one. */
enum { MAX_ENTRIES = 40000, MAX_MOUNT_ENTRIES = 10000, MAX_DEPTH = 16 };

static bool is_one_of(const char *type, const char *list)
{
    AUTO_FREE char *padded = concat(" ", type, " ", NULL);
    return strstr(list, padded);
}

static void read_mounts(struct outside_reader *reader, const char *process)
{
    AUTO_FREE char *mounts = file_read_text("/proc/%s/mountinfo", process);
    for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));) {
        char device[32], top[1024], point[1024], type[32], *colon;
        const char *tail = strstr(line, " - ");
        if (!tail || sscanf(line, "%*s %*s %31s %1023s %1023s", device, top, point) != 3 ||
            sscanf(tail, " - %31s", type) != 1)
            continue;
        unsigned long major = strtoul(device, &colon, 10);
        uint64_t number = makedev(major, strtoul(colon + (*colon == ':'), NULL, 10));
        proc_unescape_path(point);
        if (is_one_of(type, " tmpfs devtmpfs ramfs "))
            VECTOR_PUSH(&reader->mounts,
                        (struct tmpfs_mount){number, names_keep(&reader->out->names, point),
                                             strcmp(top, "/") == 0});
        else if (is_one_of(type, " ext2 ext3 ext4 xfs btrfs f2fs overlay "))
            map_put(&reader->disks, number, strcmp(type, "overlay") ? DISK_LOCAL : DISK_OVERLAY);
    }
}

void tmpfs_find_mounts(struct outside_reader *reader)
{
    AUTO_FREE char *process = format_text("%d", reader->tid);
    read_mounts(reader, process);
}

struct walk {
    uint64_t device;
    size_t entries_left;
    bool is_cut;
    struct outside found;
};

/* Only the owner and root may keep the access time as it is. */
static int open_directory(int parent, const char *name)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(parent, name, flags | O_NOATIME);
    return fd >= 0 ? fd : openat(parent, name, flags);
}

/* fts and nftw would change access times, and follow a path that the target swaps meanwhile. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static void walk_directory(struct walk *walk, int parent, const char *name, const char *path,
                           int depth)
{
    int fd = depth < MAX_DEPTH ? open_directory(parent, name) : -1;
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        cleanup_close(&fd);
        walk->is_cut = true;
        return;
    }
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (!walk->entries_left || progress_interrupted()) {
            walk->is_cut = true;
            break;
        }
        walk->entries_left--;
        struct statx file;
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
            statx(fd, entry->d_name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC,
                  STATX_TYPE | STATX_INO | STATX_BLOCKS, &file) != 0 ||
            makedev(file.stx_dev_major, file.stx_dev_minor) != walk->device)
            continue;
        AUTO_FREE char *below = concat(path, "/", entry->d_name, NULL);
        if (S_ISDIR(file.stx_mode))
            walk_directory(walk, fd, entry->d_name, below, depth + 1);
        else if (S_ISREG(file.stx_mode) && file.stx_blocks)
            outside_add(&walk->found,
                        (struct outside_object){OUTSIDE_TMPFS_FILE, walk->device, file.stx_ino,
                                                below, allocated_bytes(file.stx_blocks),
                                                .descriptor = NO_DESCRIPTOR, .is_loose = true});
    }
    closedir(directory);
}

static bool is_known(const struct outside *outside, const struct outside_object *object)
{
    return bsearch(object, outside->objects.items, outside->objects.count, sizeof *object,
                   outside_compare_keys);
}

static uint64_t known_bytes(const struct outside *outside, uint64_t device)
{
    uint64_t total = 0;
    VECTOR_EACH (object, &outside->objects)
        total += object->kind == OUTSIDE_TMPFS_FILE && object->device == device ? object->bytes : 0;
    return total;
}

struct candidate {
    const struct tmpfs_mount *mount;
    int fd;
    uint64_t bytes; /* in use, besides the files that the process has */
    bool is_private;
};

static void read_mount(struct outside *out, const struct candidate *candidate,
                       uint64_t *unexplained, size_t *entries_left)
{
    const struct tmpfs_mount *mount = candidate->mount;
    const char *top = strcmp(mount->point, "/") ? mount->point : "";
    size_t allowed = MIN(*entries_left, MAX_MOUNT_ENTRIES);
    struct walk walk = {mount->device, .entries_left = allowed};
    walk_directory(&walk, candidate->fd, ".", top, 0);
    *entries_left -= allowed - walk.entries_left;
    outside_normalize(&walk.found);
    uint64_t bytes = 0;
    VECTOR_EACH (file, &walk.found.objects)
        bytes += is_known(out, file) ? 0 : file->bytes;
    if (walk.is_cut && mount->is_whole && candidate->bytes > bytes) {
        AUTO_FREE char *name = concat(top, "/(files that were not listed)", NULL);
        outside_add(&walk.found,
                    (struct outside_object){OUTSIDE_TMPFS_FILE, mount->device, 0, name,
                                            candidate->bytes - bytes, .descriptor = NO_DESCRIPTOR,
                                            .is_loose = true});
        bytes = candidate->bytes;
    }
    bool is_paid_for = cgroup_can_have(*unexplained, bytes);
    VECTOR_EACH (file, &walk.found.objects)
        if (!is_paid_for && !is_known(out, file) && cgroup_can_have(*unexplained, file->bytes))
            outside_keep_file(out, &out->shared_files,
                              (struct outside_file){file->name, NO_DESCRIPTOR, file->bytes, false});
    if (is_paid_for) {
        VECTOR_EACH (file, &walk.found.objects)
            outside_add(out, *file);
        outside_normalize(out);
        *unexplained -= MIN(*unexplained, bytes);
    }
    outside_deinit(&walk.found);
}

/* Returns false if it has little in it, or if another mount hides it. */
static bool open_mount(const struct outside *out, int root, struct candidate *candidate)
{
    struct stat top;
    struct statfs usage;
    candidate->fd = file_open_path(root, candidate->mount->point);
    if (candidate->fd >= 0 && fstat(candidate->fd, &top) == 0 && S_ISDIR(top.st_mode) &&
        top.st_dev == candidate->mount->device && fstatfs(candidate->fd, &usage) == 0) {
        uint64_t used = (usage.f_blocks - usage.f_bfree) * (uint64_t)usage.f_bsize;
        candidate->bytes = used - MIN(used, known_bytes(out, top.st_dev));
        /* A mount with no limit on its size does not count its blocks. */
        if (candidate->bytes >= MIB || !usage.f_blocks)
            return true;
    }
    cleanup_close(&candidate->fd);
    return false;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *first = left, *second = right;
    int order = COMPARE(second->is_private, first->is_private);
    return order ? order : COMPARE(second->bytes, first->bytes);
}

void tmpfs_read_files(struct outside_reader *reader, const struct cgroup *cgroup)
{
    enum { MAX_MOUNTS = 64 };
    struct outside *out = reader->out;
    uint64_t unexplained = cgroup_tmpfs_beyond(cgroup, outside_tmpfs_bytes(out));
    if (unexplained < MIB)
        return;
    /* A mount that whymem has too may be the whole machine's. Among many processes, as in a login
     * session, its files say little about this one. */
    bool wants_all = cgroup->version && (cgroup_is_large_part(cgroup, unexplained) ||
                                         cgroup_is_mostly(cgroup, reader->anonymous_bytes));
    struct outside_reader own = {.out = out};
    read_mounts(&own, "self");
    AUTO_CLOSE int root = proc_open_root(reader->tid);
    VECTOR(struct candidate) candidates = {0};
    VECTOR_EACH (mount, &reader->mounts) {
        struct candidate candidate = {mount, .is_private = !reader_is_tmpfs(&own, mount->device)};
        if (candidates.count < MAX_MOUNTS && (wants_all || candidate.is_private) &&
            open_mount(out, root, &candidate))
            VECTOR_PUSH(&candidates, candidate);
    }
    VECTOR_SORT(&candidates, compare_candidates);
    size_t entries_left = MAX_ENTRIES;
    struct map seen = {0};
    VECTOR_EACH (candidate, &candidates) {
        if (unexplained >= MIB && map_get(&seen, candidate->mount->device) == MAP_ABSENT)
            read_mount(out, candidate, &unexplained, &entries_left);
        if (candidate->mount->is_whole)
            map_put(&seen, candidate->mount->device, 0);
        close(candidate->fd);
    }
    map_deinit(&seen);
    VECTOR_DEINIT(&candidates);
    VECTOR_DEINIT(&own.mounts);
    map_deinit(&own.disks);
}
