/* What the parts of outside_read share. */
#ifndef INSPECTOR_TARGET_OUTSIDE_PARTS_H
#define INSPECTOR_TARGET_OUTSIDE_PARTS_H

#include <sys/stat.h>

#include "inspector/target/outside.h"
#include "inspector/target/system/cgroup.h"

struct tmpfs_mount {
    uint64_t device;
    const char *point;
    bool is_whole; /* it shows the whole file system, and not one directory of it */
};

/* An overlay keeps its page cache in the files below it, where it cannot be measured. */
enum { DISK_LOCAL, DISK_OVERLAY };

struct open_descriptor {
    int number;
    uint64_t inode;
};

struct outside_reader {
    pid_t pid, tid;
    struct outside *out;
    uint64_t anonymous_bytes; /* of the process */
    bool may_wait, wants_open_files;
    VECTOR(struct tmpfs_mount) mounts;
    struct map disks;   /* from a mounted device to DISK_LOCAL or DISK_OVERLAY */
    struct map sockets; /* from an inode to its lowest descriptor */

    VECTOR(struct open_descriptor) socket_list;
};

/* The st_blocks of a tmpfs file count the pages that it really has. */
static inline uint64_t allocated_bytes(uint64_t blocks)
{
    return blocks * 512;
}

static inline bool reader_is_tmpfs(const struct outside_reader *reader, uint64_t device)
{
    VECTOR_EACH (mount, &reader->mounts)
        if (mount->device == device)
            return true;
    return false;
}

/* Adds memfds, open tmpfs files and pipes, and lists the sockets. */
void descriptors_read(struct outside_reader *reader);
void sockets_read(struct outside_reader *reader);
void segments_read(struct outside_reader *reader, const struct cgroup *cgroup);

void tmpfs_find_mounts(struct outside_reader *reader);

/* Adds the files that the process has neither open nor mapped. The objects must be normalized. */
void tmpfs_read_files(struct outside_reader *reader, const struct cgroup *cgroup);

/* Whether the thread is in whymem's own namespace of this type, such as "net". */
bool namespace_is_own(pid_t tid, const char *type);

/* The descriptor that OPEN_THERE returns inside the thread's namespace, or -1. */
int namespace_open(pid_t tid, const char *type, int (*open_there)(void));

#endif
