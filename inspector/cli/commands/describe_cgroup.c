#include "inspector/cli/commands/describe_cgroup.h"

struct part {
    const char *key;
    uint64_t bytes;
    const char *advice; /* for a part outside the ledger that can cause an OOM kill */
};

static void put_figure(json_t *object, const char *key, uint64_t figure)
{
    if (figure == CGROUP_NONE)
        put_unknown(object, key);
    else
        put_number(object, key, figure);
}

/* The kernel updates its counters in batches, so the parts are capped to fit the total. */
static void put_parts(json_t *object, const struct snapshot *snapshot)
{
    const struct cgroup *cgroup = &snapshot->cgroup;
    uint64_t own = 0;
    VECTOR_EACH (mapping, &snapshot->mappings)
        own += mapping->anonymous_bytes;
    own = MIN(own, cgroup->anonymous_bytes);
    const struct part parts[] = {
        {"process_bytes", own, NULL},
        {"other_processes_bytes", cgroup->anonymous_bytes - own,
         "Other processes take much of the limit. The cgroup's `cgroup.procs` lists them."},
        {"tmpfs_bytes", cgroup->tmpfs_bytes,
         "Files in tmpfs and shared memory take much of the limit, and the kernel cannot drop "
         "them. Check /dev/shm and memory-backed volumes with `df -t tmpfs` and `ipcs -m`."},
        {"page_cache_bytes", cgroup->page_cache_bytes, NULL},
        {"kernel_bytes", UINT64_MAX,
         "The kernel's own memory takes much of the limit: sockets, page tables, and inode and "
         "dentry caches. See the cgroup's `memory.stat`, and `slabtop`."},
    };
    uint64_t left = cgroup->bytes, largest = cgroup->limit_bytes / 5;
    const char *advice = NULL;
    for (const struct part *part = parts; part < parts + ARRAY_SIZE(parts); part++) {
        uint64_t bytes = MIN(part->bytes, left);
        left -= bytes;
        put_number(object, part->key, bytes);
        if (part->advice && bytes > largest) {
            largest = bytes;
            advice = part->advice;
        }
    }
    put_text(object, "advice", advice);
}

json_t *describe_cgroup(const struct snapshot *snapshot)
{
    const struct cgroup *cgroup = &snapshot->cgroup;
    if (!cgroup->version)
        return json_null();
    json_t *object = json_object();
    put_number(object, "version", cgroup->version);
    put_text(object, "path", cgroup->path);
    put_figure(object, "limit_bytes", cgroup->limit_bytes);
    put_figure(object, "throttle_bytes", cgroup->throttle_bytes);
    put_figure(object, "peak_bytes", cgroup->peak_bytes);
    put_figure(object, "oom_kills", cgroup->oom_kills);
    put_number(object, "bytes", cgroup->bytes);
    put_number(object, "working_set_bytes",
               cgroup->bytes - MIN(cgroup->bytes, cgroup->inactive_bytes));
    put_parts(object, snapshot);
    return object;
}
