/* What the kernel charges to a process's memory cgroup and its ancestors, in v1 or v2. */
#ifndef INSPECTOR_TARGET_CGROUP_H
#define INSPECTOR_TARGET_CGROUP_H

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
};

typedef VECTOR(struct cgroup) cgroup_list;

void cgroup_deinit(struct cgroup *cgroup);
void cgroup_list_deinit(cgroup_list *list);

/* Lists the cgroup of PID (whymem's if PID is 0) and then its ancestors. They are read through
 * whymem's mounts, or else through the process's mounts. PROC is "/proc" except in tests. */
void cgroup_read_all(const char *proc, pid_t pid, cgroup_list *out);

/* The cgroup in that list with the lowest limit. The nearest one wins a tie. */
void cgroup_read_binding(const char *proc, pid_t pid, struct cgroup *out);

#endif
