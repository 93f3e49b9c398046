/* What the kernel charges to a process's memory cgroup and to those above it, in v1 or v2. */
#ifndef INSPECTOR_TARGET_CGROUP_H
#define INSPECTOR_TARGET_CGROUP_H

#include <sys/types.h>

#include "base/vector.h"

/* No limit, or a figure that this kernel does not keep. */
#define CGROUP_NONE UINT64_MAX

struct cgroup {
    unsigned version; /* 1 or 2; 0 if there is none to be seen */
    char *path;       /* as whymem's cgroup namespace names it */
    bool is_foreign;  /* only the process's own mounts show it */
    uint64_t limit_bytes, throttle_bytes, peak_bytes, oom_kills; /* or CGROUP_NONE */
    uint64_t bytes, anonymous_bytes, page_cache_bytes, tmpfs_bytes;
    uint64_t inactive_bytes; /* of the page cache, which the kernel drops first */
};

typedef VECTOR(struct cgroup) cgroup_list;

void cgroup_deinit(struct cgroup *cgroup);
void cgroup_list_deinit(cgroup_list *list);

/*
 * The cgroup of PID, or whymem's if that is 0, and then each one above it, as far as whymem's
 * mounts show them, or else the process's own. PROC is "/proc" but in tests.
 */
void cgroup_read_all(const char *proc, pid_t pid, cgroup_list *out);

/* Of those, the nearest one with the lowest limit. */
void cgroup_read_binding(const char *proc, pid_t pid, struct cgroup *out);

#endif
