#include "inspector/target/budget.h"

#include <stdio.h>

#include "base/file.h"
#include "inspector/target/proc.h"

/* For symbols, results and the rest of what is not counted. */
#define UNCOUNTED (8 * MIB)

struct cgroup_version {
    const char *filesystem, *controller;
    const char *limits[2], *usage, *reclaimable;
};

static const struct cgroup_version versions[] = {
    {"cgroup", "memory", {"memory.limit_in_bytes"}, "memory.usage_in_bytes", "total_inactive_file"},
    {"cgroup2", "", {"memory.max", "memory.high"}, "memory.current", "inactive_file"},
};

static bool list_has(const char *list, const char *item)
{
    AUTO_FREE char *padded = format_text(",%s,", list), *wanted = format_text(",%s,", item);
    return strstr(padded, wanted);
}

/* UINT64_MAX for "max", or if there is no such file. */
static uint64_t read_number(const char *directory, const char *name)
{
    AUTO_FREE char *text = name ? file_read_text("%s/%s", directory, name) : NULL;
    return text && *text >= '0' && *text <= '9' ? strtoull(text, NULL, 10) : UINT64_MAX;
}

static uint64_t room_in(const struct cgroup_version *version, const char *directory)
{
    uint64_t limit =
        MIN(read_number(directory, version->limits[0]), read_number(directory, version->limits[1]));
    uint64_t used = read_number(directory, version->usage);
    if (used == UINT64_MAX)
        return limit;
    AUTO_FREE char *statistics = file_read_text("%s/memory.stat", directory);
    used -= MIN(used, proc_field_number(statistics, version->reclaimable));
    return limit - MIN(limit, used);
}

/* Lines are "number:controllers:path". */
static char *cgroup_of(const char *proc, pid_t pid, const struct cgroup_version *version)
{
    AUTO_FREE char *text =
        pid ? file_read_text("%s/%d/cgroup", proc, pid) : file_read_text("%s/self/cgroup", proc);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && list_has(controllers, version->controller))
            return xstrdup(line);
    }
    return NULL;
}

static uint64_t room_in_cgroups(const char *proc, pid_t pid, const struct cgroup_version *version)
{
    AUTO_FREE char *cgroup = cgroup_of(proc, pid, version);
    AUTO_FREE char *mounts = cgroup ? file_read_text("%s/self/mountinfo", proc) : NULL;
    uint64_t room = UINT64_MAX;
    for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));) {
        char root[1024], point[1024], filesystem[32], options[256];
        const char *tail = strstr(line, " - ");
        if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", root, point) != 2 ||
            sscanf(tail, " - %31s %*s %255s", filesystem, options) != 2 ||
            strcmp(filesystem, version->filesystem) != 0 ||
            (*version->controller && !list_has(options, version->controller)))
            continue;
        /* In a container, the mount begins at the container's own cgroup. */
        size_t hidden = strcmp(root, "/") != 0 && starts_with(cgroup, root) ? strlen(root) : 0;
        AUTO_FREE char *directory = format_text("%s%s/", point, cgroup + hidden);
        for (char *slash; (slash = strrchr(directory + strlen(point), '/'));) {
            *slash = '\0';
            uint64_t here = room_in(version, directory);
            room = MIN(room, here);
        }
    }
    return room;
}

uint64_t budget_available(const char *proc, pid_t pid)
{
    AUTO_FREE char *machine = file_read_text("%s/meminfo", proc);
    uint64_t room =
        KIB * proc_field_number(machine, proc_field(machine, "MemAvailable:") ? "MemAvailable:"
                                                                              : "MemFree:");
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        uint64_t here = room_in_cgroups(proc, pid, &versions[i]);
        room = MIN(room, here);
    }
    return (room - MIN(room, UNCOUNTED)) / 2;
}
