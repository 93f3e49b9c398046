#include "inspector/target/cgroup.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "inspector/target/proc.h"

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

/* mountinfo escapes spaces and backslashes as \ooo. systemd's names often have them. */
static void unescape(char *path)
{
    for (char *at = path; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
        *at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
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
            unescape(mount->top);
            unescape(mount->point);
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

void cgroup_read_all(const char *proc, pid_t pid, cgroup_list *out)
{
    AUTO_FREE char *self = concat(proc, "/self", NULL);
    AUTO_FREE char *process = pid ? format_text("%s/%d", proc, pid) : xstrdup(self);
    AUTO_FREE char *root_path = concat(process, "/root", NULL);
    AUTO_CLOSE int root = pid ? open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    *out = (cgroup_list){0};
    for (size_t i = 0; i < ARRAY_SIZE(versions) && !out->count; i++) {
        AUTO_FREE char *cgroup = find_cgroup(process, &versions[i]);
        if (cgroup)
            search_mounts(self, &(struct mount){&versions[i], .root = AT_FDCWD}, cgroup, out);
        if (cgroup && root >= 0 && !out->count)
            search_mounts(process, &(struct mount){&versions[i], .root = root}, cgroup, out);
    }
}

void cgroup_read_binding(const char *proc, pid_t pid, struct cgroup *out)
{
    CLEANUP(cgroup_list_deinit) cgroup_list list;
    cgroup_read_all(proc, pid, &list);
    *out = (struct cgroup){0};
    VECTOR_EACH (cgroup, &list)
        if (!out->version || cgroup->limit_bytes < out->limit_bytes)
            *out = *cgroup;
    out->path = copy_optional(out->path);
}
