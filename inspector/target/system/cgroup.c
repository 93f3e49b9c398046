#include "inspector/target/system/cgroup.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "inspector/target/system/proc.h"

struct version {
    unsigned number;
    const char *filesystem, *controller;
    const char *limit, *throttle, *usage, *peak, *events;      /* files */
    const char *anonymous, *cache, *tmpfs, *active, *inactive; /* keys of memory.stat */
};

/* If both versions are mounted, the memory controller belongs to v1. */
static const struct version versions[] = {
    {1, "cgroup", "memory", "memory.limit_in_bytes", NULL, "memory.usage_in_bytes",
     "memory.max_usage_in_bytes", "memory.oom_control", "total_rss", "total_cache", "total_shmem",
     "total_active_file", "total_inactive_file"},
    {2, "cgroup2", "", "memory.max", "memory.high", "memory.current", "memory.peak",
     "memory.events", "anon", "file", "shmem", "active_file", "inactive_file"},
};

struct mount {
    const struct version *version;
    int root; /* the root directory of the process that has this mount */
    bool wants_details;
    char top[1024], point[1024];
};

void cgroup_deinit(struct cgroup *cgroup)
{
    free(cgroup->path);
    *cgroup = (struct cgroup){0};
}

void cgroup_list_deinit(cgroup_list *list)
{
    VECTOR_EACH (cgroup, list)
        cgroup_deinit(cgroup);
    VECTOR_DEINIT(list);
}

/* The target's mounts are untrusted, so only regular files are read. Others read as empty. */
static char *read_text(const struct mount *mount, const char *below, const char *name)
{
    enum { CAPACITY = 16 << 10 };
    AUTO_FREE char *path = concat(mount->point, below, "/", name, NULL);
    AUTO_CLOSE int fd = file_open_regular(mount->root, path);
    char *text = xcalloc(CAPACITY, 1);
    (void)!read(fd, text, CAPACITY - 1);
    return text;
}

/* For no limit, v2 writes "max" and v1 nearly 2^63. */
static uint64_t parse_figure(const char *text)
{
    uint64_t number = text && *text >= '0' && *text <= '9' ? strtoull(text, NULL, 10) : CGROUP_NONE;
    return number >> 62 ? CGROUP_NONE : number;
}

static uint64_t read_figure(const struct mount *mount, const char *below, const char *name)
{
    AUTO_FREE char *text = read_text(mount, below, name);
    return parse_figure(text);
}

/* v1 does not divide its kernel memory, so the processes' own counters stand in. */
static void add_members(const struct mount *mount, const char *below, struct cgroup *cgroup)
{
    enum { KERNEL_STACK_BYTES = 16 << 10 };
    bool wants_kinds = cgroup->version == 1 && cgroup->kernel_bytes >= 4 * MIB;
    if (!wants_kinds && cgroup_ceiling(cgroup) == CGROUP_NONE)
        return;
    AUTO_FREE char *members = read_text(mount, below, "cgroup.procs");
    char *rest = members;
    for (pid_t pid; (pid = (pid_t)strtol(rest, &rest, 10));) {
        AUTO_FREE char *status =
            wants_kinds || pid == getpid() ? file_read_text("/proc/%d/status", pid) : NULL;
        if (pid == getpid())
            cgroup->observer_bytes = KIB * proc_field_number(status, "RssAnon:");
        if (wants_kinds && proc_field(status, "VmPTE:")) {
            cgroup->page_table_bytes += KIB * proc_field_number(status, "VmPTE:");
            cgroup->kernel_stack_bytes +=
                KERNEL_STACK_BYTES * proc_field_number(status, "Threads:");
        }
    }
}

static uint64_t read_or_zero(const struct mount *mount, const char *below, const char *name)
{
    uint64_t figure = read_figure(mount, below, name);
    return figure == CGROUP_NONE ? 0 : figure;
}

static void add_details(const struct mount *mount, const char *below, const char *statistics,
                        struct cgroup *cgroup)
{
    uint64_t of_programs = cgroup->anonymous_bytes + cgroup->page_cache_bytes + cgroup->tmpfs_bytes;
    cgroup->has_details = true;
    cgroup->kernel_bytes = cgroup->bytes - MIN(cgroup->bytes, of_programs);
    if (cgroup->version == 1) {
        cgroup->locked_bytes =
            MIN(cgroup->locked_bytes, proc_field_number(statistics, "total_unevictable"));
        cgroup->dirty_bytes = proc_field_number(statistics, "total_dirty") +
                              proc_field_number(statistics, "total_writeback");
        cgroup->swapped_bytes = proc_field_number(statistics, "total_swap");
        cgroup->kernel_bytes =
            MIN(cgroup->kernel_bytes, read_or_zero(mount, below, "memory.kmem.usage_in_bytes"));
        cgroup->dentry_bytes = CGROUP_NONE;
        cgroup->socket_bytes = read_or_zero(mount, below, "memory.kmem.tcp.usage_in_bytes");
    } else {
        cgroup->locked_bytes =
            MIN(cgroup->locked_bytes, proc_field_number(statistics, "unevictable"));
        cgroup->dirty_bytes = proc_field_number(statistics, "file_dirty") +
                              proc_field_number(statistics, "file_writeback");
        cgroup->swapped_bytes = read_or_zero(mount, below, "memory.swap.current");
        cgroup->dentry_bytes = proc_field_number(statistics, "slab_reclaimable");
        cgroup->socket_bytes = proc_field_number(statistics, "sock");
        cgroup->page_table_bytes = proc_field_number(statistics, "pagetables");
        cgroup->kernel_stack_bytes = proc_field_number(statistics, "kernel_stack");
        /* The rest of the total also has the swap cache and hugetlb pages. */
        if (proc_field(statistics, "kernel"))
            cgroup->kernel_bytes =
                MIN(cgroup->kernel_bytes,
                    proc_field_number(statistics, "kernel") + cgroup->socket_bytes);
    }
}

/* v2 has no memory files in its root cgroup, or where the controller is off. */
static void add_level(const struct mount *mount, const char *path, const char *below,
                      cgroup_list *out)
{
    const struct version *version = mount->version;
    struct cgroup cgroup = {version->number, .is_foreign = mount->root != AT_FDCWD,
                            .bytes = read_figure(mount, below, version->usage)};
    if (cgroup.bytes == CGROUP_NONE)
        return;
    AUTO_FREE char *statistics = read_text(mount, below, "memory.stat");
    AUTO_FREE char *events = read_text(mount, below, version->events);
    cgroup.path = xstrdup(*path ? path : "/");
    cgroup.limit_bytes = read_figure(mount, below, version->limit);
    /* v1 also reports the limits of ancestors above a container's mount. */
    if (!*below)
        cgroup.limit_bytes = MIN(cgroup.limit_bytes,
                                 parse_figure(proc_field(statistics, "hierarchical_memory_limit")));
    cgroup.throttle_bytes =
        version->throttle ? read_figure(mount, below, version->throttle) : CGROUP_NONE;
    cgroup.peak_bytes = read_figure(mount, below, version->peak);
    cgroup.oom_kills = parse_figure(proc_field(events, "oom_kill"));
    cgroup.anonymous_bytes = proc_field_number(statistics, version->anonymous);
    cgroup.inactive_bytes = proc_field_number(statistics, version->inactive);
    /* The cache includes tmpfs. Older kernels do not count tmpfs, but keep it off the file
     * lists. */
    uint64_t cache = proc_field_number(statistics, version->cache);
    uint64_t listed = cgroup.inactive_bytes + proc_field_number(statistics, version->active);
    cgroup.tmpfs_bytes = proc_field(statistics, version->tmpfs)
                             ? MIN(cache, proc_field_number(statistics, version->tmpfs))
                             : cache - MIN(cache, listed);
    cgroup.page_cache_bytes = cache - cgroup.tmpfs_bytes;
    cgroup.locked_bytes = cgroup.page_cache_bytes - MIN(cgroup.page_cache_bytes, listed);
    if (mount->wants_details)
        add_details(mount, below, statistics, &cgroup);
    /* Only the one that binds is kept. */
    bool binds = true;
    VECTOR_EACH (nearer, out)
        binds &= cgroup.limit_bytes < nearer->limit_bytes;
    if (mount->wants_details && binds)
        add_members(mount, below, &cgroup);
    VECTOR_PUSH(out, cgroup);
}

/* In a container, the mount begins at the container's own cgroup, so other cgroups are hidden. */
static void add_levels(const struct mount *mount, const char *cgroup, cgroup_list *out)
{
    AUTO_FREE char *path = concat(cgroup, strcmp(cgroup, "/") ? "/" : "", NULL);
    size_t hidden = strcmp(mount->top, "/") ? strlen(mount->top) : 0;
    if (!starts_with(path, mount->top) || path[hidden] != '/' || strstr(path + hidden, "/../"))
        return;
    for (char *slash; (slash = strrchr(path + hidden, '/'));) {
        *slash = '\0';
        add_level(mount, path, path + hidden, out);
    }
}

static bool list_has(const char *list, const char *item)
{
    AUTO_FREE char *padded = format_text(",%s,", list), *wanted = format_text(",%s,", item);
    return strstr(padded, wanted);
}

/* The kernel prints both mount roots and cgroup paths relative to the reader's namespace. */
static void search_mounts(const char *process, struct mount *mount, const char *cgroup,
                          cgroup_list *out)
{
    const struct version *version = mount->version;
    AUTO_FREE char *mounts = file_read_text("%s/mountinfo", process);
    for (char *rest = mounts, *line; !out->count && (line = strsep(&rest, "\n"));) {
        char filesystem[32], options[256];
        const char *tail = strstr(line, " - ");
        if (tail && sscanf(line, "%*s %*s %*s %1023s %1023s", mount->top, mount->point) == 2 &&
            sscanf(tail, " - %31s %*s %255s", filesystem, options) == 2 &&
            strcmp(filesystem, version->filesystem) == 0 &&
            (!*version->controller || list_has(options, version->controller))) {
            proc_unescape_path(mount->top);
            proc_unescape_path(mount->point);
            add_levels(mount, cgroup, out);
        }
    }
}

/* Lines are "number:controllers:path". */
static char *find_cgroup(const char *process, const struct version *version)
{
    AUTO_FREE char *text = file_read_text("%s/cgroup", process);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && list_has(controllers, version->controller))
            return xstrdup(line);
    }
    return NULL;
}

char *cgroup_path_of(pid_t pid)
{
    AUTO_FREE char *process = format_text("/proc/%d", pid);
    char *path = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(versions) && !path; i++)
        path = find_cgroup(process, &versions[i]);
    return path;
}

static void read_levels(const char *proc, pid_t pid, bool wants_details, cgroup_list *out)
{
    AUTO_FREE char *self = concat(proc, "/self", NULL);
    AUTO_FREE char *process = pid ? format_text("%s/%d", proc, pid) : xstrdup(self);
    AUTO_FREE char *root_path = concat(process, "/root", NULL);
    AUTO_CLOSE int root = pid ? open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    *out = (cgroup_list){0};
    for (size_t i = 0; i < ARRAY_SIZE(versions) && !out->count; i++) {
        AUTO_FREE char *cgroup = find_cgroup(process, &versions[i]);
        if (cgroup)
            search_mounts(self,
                          &(struct mount){&versions[i], AT_FDCWD, .wants_details = wants_details},
                          cgroup, out);
        if (cgroup && root >= 0 && !out->count)
            search_mounts(process,
                          &(struct mount){&versions[i], root, .wants_details = wants_details},
                          cgroup, out);
    }
}

void cgroup_read_all(const char *proc, pid_t pid, cgroup_list *out)
{
    read_levels(proc, pid, false, out);
}

void cgroup_read_binding(const char *proc, pid_t pid, struct cgroup *out)
{
    CLEANUP(cgroup_list_deinit) cgroup_list list;
    read_levels(proc, pid, true, &list);
    *out = (struct cgroup){0};
    VECTOR_EACH (cgroup, &list)
        if (!out->version || cgroup->limit_bytes < out->limit_bytes)
            *out = *cgroup;
    out->path = copy_optional(out->path);
}

void cgroup_read_named(const char *proc, pid_t pid, const char *path, struct cgroup *out)
{
    CLEANUP(cgroup_list_deinit) cgroup_list list;
    read_levels(proc, pid, true, &list);
    *out = (struct cgroup){0};
    VECTOR_EACH (cgroup, &list)
        if (strcmp(cgroup->path, path) == 0)
            *out = *cgroup;
    out->path = copy_optional(out->path);
}

uint64_t cgroup_ceiling(const struct cgroup *cgroup)
{
    if (!cgroup->version)
        return CGROUP_NONE;
    return cgroup->limit_bytes != CGROUP_NONE ? cgroup->limit_bytes : cgroup->throttle_bytes;
}

uint64_t cgroup_unreclaimable_bytes(const struct cgroup *cgroup)
{
    uint64_t others =
        cgroup->page_cache_bytes - MIN(cgroup->page_cache_bytes, cgroup->locked_bytes) +
        (cgroup->dentry_bytes == CGROUP_NONE ? 0 : cgroup->dentry_bytes) + cgroup->observer_bytes;
    return cgroup->bytes - MIN(cgroup->bytes, others);
}
