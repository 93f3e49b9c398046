/* What the kernel charges to a process's memory cgroup and its ancestors, in v1 or v2. */
#ifndef INSPECTOR_TARGET_SYSTEM_CGROUP_H
#define INSPECTOR_TARGET_SYSTEM_CGROUP_H

#include <sys/types.h>

#include "base/vector.h"

/* No limit, or a figure that this kernel does not keep. */
#define CGROUP_NONE UINT64_MAX

struct cgroup {
    unsigned version; /* 1 or 2; 0 if no cgroup is visible */
    char *path;       /* as whymem's cgroup namespace names it */
    bool is_foreign;  /* it is visible only through the target's mounts */
    uint64_t limit_bytes, throttle_bytes, peak_bytes, oom_kills; /* or CGROUP_NONE */
    uint64_t bytes, anonymous_bytes, page_cache_bytes, tmpfs_bytes;
    uint64_t inactive_bytes; /* of the page cache, which the kernel drops first */
    uint64_t locked_bytes;   /* of the page cache, which the kernel cannot drop */
    uint64_t dirty_bytes;    /* of the page cache, which the kernel must write first */
    uint64_t swapped_bytes;
    uint64_t observer_bytes; /* whymem's own anonymous memory, if whymem is in a limited one */
    bool has_details;        /* only cgroup_read_binding gives the figures from dirty_bytes on */

    /* The kernel's own memory, and those of its kinds that are known. In v1, the sockets are not a
     * part of it or of `bytes`, and the dentries are CGROUP_NONE. */
    uint64_t kernel_bytes, dentry_bytes, socket_bytes, page_table_bytes, kernel_stack_bytes;
};

typedef VECTOR(struct cgroup) cgroup_list;

void cgroup_deinit(struct cgroup *cgroup);
void cgroup_list_deinit(cgroup_list *list);

/* Lists the cgroup of PID (whymem's if PID is 0) and then its ancestors. They are read through
 * whymem's mounts, or else through the process's mounts. PROC is "/proc" except in tests. */
void cgroup_read_all(const char *proc, pid_t pid, cgroup_list *out);

/* The path of the process's memory cgroup, or NULL. This needs no mount. The caller frees it. */
char *cgroup_path_of(pid_t pid);

/* The cgroup in that list with the lowest limit. The nearest one wins a tie. */
void cgroup_read_binding(const char *proc, pid_t pid, struct cgroup *out);

/* The cgroup in that list with this path. OUT has no version if there is none. */
void cgroup_read_named(const char *proc, pid_t pid, const char *path, struct cgroup *out);

/* The limit; else memory.high; else CGROUP_NONE. */
uint64_t cgroup_ceiling(const struct cgroup *cgroup);

/* What the kernel cannot reclaim without swap. whymem's own memory is left out. */
uint64_t cgroup_unreclaimable_bytes(const struct cgroup *cgroup);

/* What an estimate of the time until the limit needs of one moment. */
struct cgroup_sample {
    bool is_known;
    uint64_t time; /* in nanoseconds */
    uint64_t ceiling, bytes, unreclaimable_bytes;
};

static inline struct cgroup_sample cgroup_sample(const struct cgroup *cgroup, uint64_t time)
{
    return (struct cgroup_sample){cgroup->has_details, time, cgroup_ceiling(cgroup), cgroup->bytes,
                                  cgroup_unreclaimable_bytes(cgroup)};
}

/* Whether BYTES are a tenth of its ceiling or more. */
static inline bool cgroup_is_large_part(const struct cgroup *cgroup, uint64_t bytes)
{
    return cgroup_ceiling(cgroup) != CGROUP_NONE && bytes >= cgroup_ceiling(cgroup) / 10;
}

/* Whether little besides these anonymous bytes runs in it: a shell, say. */
static inline bool cgroup_is_mostly(const struct cgroup *cgroup, uint64_t anonymous_bytes)
{
    return cgroup->anonymous_bytes <= anonymous_bytes + cgroup->observer_bytes + 8 * MIB;
}

/* Its tmpfs bytes beyond the KNOWN ones. If no cgroup is visible, there may be any number. */
static inline uint64_t cgroup_tmpfs_beyond(const struct cgroup *cgroup, uint64_t known)
{
    return cgroup->version ? cgroup->tmpfs_bytes - MIN(cgroup->tmpfs_bytes, known) : INT64_MAX;
}

/* Whether BYTES fit in what a cgroup's COUNTER says, which lags a little. */
static inline bool cgroup_can_have(uint64_t counter, uint64_t bytes)
{
    return counter >= MIB && bytes <= counter + counter / 16 + MIB;
}

#endif
