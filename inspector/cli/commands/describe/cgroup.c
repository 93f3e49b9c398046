#include "inspector/cli/commands/describe/cgroup.h"

#include <math.h>

#include "base/clock.h"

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
static void put_parts(json_t *object, const struct cgroup *cgroup, uint64_t own)
{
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

static void put_kinds(json_t *object, const struct cgroup *cgroup)
{
    if (!cgroup->has_details) {
        put_unknown(object, "swapped_bytes");
        put_unknown(object, "kernel");
        put_unknown(object, "page_cache");
        return;
    }
    put_number(object, "swapped_bytes", cgroup->swapped_bytes);
    const struct part kinds[] = {
        {"page-tables", cgroup->page_table_bytes, NULL},
        {"kernel-stacks", cgroup->kernel_stack_bytes, NULL},
        {"socket", cgroup->version == 2 ? cgroup->socket_bytes : CGROUP_NONE, NULL},
        {"dentries-and-inodes", cgroup->dentry_bytes, NULL}};
    json_t *kernel = json_object(), *cache = json_object();
    uint64_t left = get_number(object, "kernel_bytes");
    for (const struct part *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
        put_figure(kernel, kind->key,
                   kind->bytes == CGROUP_NONE ? CGROUP_NONE : MIN(kind->bytes, left));
        left -= get_number(kernel, kind->key);
    }
    put_number(kernel, "other", left);
    json_object_set_new(object, "kernel", kernel);
    uint64_t all = get_number(object, "page_cache_bytes"), locked = MIN(all, cgroup->locked_bytes);
    put_number(cache, "reclaimable_bytes", all - locked);
    put_number(cache, "dirty_bytes", MIN(all - locked, cgroup->dirty_bytes));
    put_number(cache, "unreclaimable_bytes", locked);
    json_object_set_new(object, "page_cache", cache);
}

static json_t *describe_open_files(const struct outside *outside)
{
    json_t *files = json_array();
    VECTOR_EACH (file, &outside->open_files) {
        json_t *object = json_object();
        put_text(object, "path", file->name);
        put_number(object, "descriptor", (uint64_t)file->descriptor);
        put_figure(object, "cached_bytes", file->is_cached ? file->bytes : CGROUP_NONE);
        put_figure(object, "size_bytes", file->is_cached ? CGROUP_NONE : file->bytes);
        json_array_append_new(files, object);
    }
    return files;
}

static void put_headroom(json_t *object, uint64_t ceiling, uint64_t unreclaimable)
{
    put_number(object, "unreclaimable_bytes", unreclaimable);
    put_figure(object, "headroom_bytes",
               ceiling == CGROUP_NONE ? CGROUP_NONE : ceiling - MIN(ceiling, unreclaimable));
}

json_t *describe_cgroup_trend(const struct cgroup_sample *before, const struct cgroup_sample *after)
{
    /* The kernel charges memory in batches, so a smaller change may be none at all. */
    enum { NOISE_BYTES = 1 << 20 };
    if (!after->is_known)
        return json_null();
    json_t *object = json_object();
    put_figure(object, "limit_bytes", after->ceiling);
    put_number(object, "bytes", after->bytes);
    put_headroom(object, after->ceiling, after->unreclaimable_bytes);
    put_unknown(object, "bytes_per_second");
    put_unknown(object, "seconds_to_limit");
    if (!before || !before->is_known || after->time < before->time + MILLISECOND)
        return object;
    int64_t growth = (int64_t)(after->unreclaimable_bytes - before->unreclaimable_bytes);
    double rate = (double)growth * SECOND / (double)(after->time - before->time);
    put_number(object, "bytes_per_second", (uint64_t)(int64_t)rate);
    if (growth >= NOISE_BYTES && after->ceiling != CGROUP_NONE)
        json_object_set_new(
            object, "seconds_to_limit",
            json_real(round(10 * (double)get_number(object, "headroom_bytes") / rate) / 10));
    return object;
}

json_t *describe_cgroup(const struct cgroup *cgroup, uint64_t own, const struct outside *outside)
{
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
    put_headroom(object, cgroup_ceiling(cgroup), cgroup_unreclaimable_bytes(cgroup));
    put_parts(object, cgroup, own);
    put_kinds(object, cgroup);
    json_object_set_new(object, "open_files", describe_open_files(outside));
    return object;
}
