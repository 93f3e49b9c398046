#include "inspector/findings/family/suggest.h"

#include "base/file.h"
#include "base/units.h"
#include "inspector/target/system/proc.h"

enum { MAX_RELATIVES = 4096 };

/* A few helper processes that share its libraries are not worth a note. */
#define NOTABLE_BYTES (2 * MIB)

struct descendants {
    uint64_t anonymous_bytes, largest_bytes;
    pid_t largest;
};

/* This reads only counters, which are cheap. They count an inherited page for each process. */
static uint64_t read_anonymous_bytes(pid_t pid)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/status", pid);
    return KIB * proc_field_number(text, proc_field(text, "RssAnon:") ? "RssAnon:" : "VmRSS:");
}

static struct descendants weigh_descendants(pid_t root, pid_t skipped)
{
    struct descendants all = {0};
    pid_list family = {0};
    VECTOR_PUSH(&family, root);
    for (size_t i = 0; i < MIN(family.count, MAX_RELATIVES); i++) {
        pid_t pid = family.items[i];
        uint64_t bytes = pid == skipped ? 0 : read_anonymous_bytes(pid);
        all.largest = bytes > all.largest_bytes ? pid : all.largest;
        all.largest_bytes = MAX(all.largest_bytes, bytes);
        all.anonymous_bytes += bytes;
        AUTO_FREE char *children = file_read_text("/proc/%d/task/%d/children", pid, pid);
        for (char *rest = children; rest && (pid = (pid_t)strtol(rest, &rest, 10));)
            if (pid != getpid())
                VECTOR_PUSH(&family, pid);
    }
    VECTOR_DEINIT(&family);
    return all;
}

/* The parent if it runs the same program; else 0. */
static pid_t find_master(const struct snapshot *snapshot)
{
    struct proc_stat stat;
    AUTO_FREE char *program =
        proc_read_stat(snapshot->pid, &stat) ? proc_read_executable(stat.parent) : NULL;
    return program && snapshot->executable_path && strcmp(program, snapshot->executable_path) == 0
               ? stat.parent
               : 0;
}

void family_suggest(const struct model *model, string_list *notes)
{
    const struct snapshot *snapshot = model->snapshot;
    pid_t pid = snapshot->pid, master = find_master(snapshot);
    uint64_t own = read_anonymous_bytes(pid), notable = own + NOTABLE_BYTES;
    struct descendants below = weigh_descendants(pid, pid);
    const struct cgroup *cgroup = &snapshot->cgroup;
    if (below.anonymous_bytes > notable) {
        char name[32];
        proc_read_name(below.largest, sizeof name, name);
        string_list_add(
            notes,
            "The processes that it has started use more than it does. `whymem %d --tree "
            "why` explains them all as one. The largest is %s, with %s resident: try "
            "`whymem %d why`.",
            pid, name, units_size(proc_read_resident_bytes(below.largest)).text, below.largest);
    } else if (master && weigh_descendants(master, pid).anonymous_bytes > notable) {
        string_list_add(
            notes,
            "Its parent runs the same program. That and its other workers use more than "
            "this process does. `whymem %d --tree why` explains them all as one.",
            master);
    } else if (cgroup->version && cgroup->limit_bytes != CGROUP_NONE &&
               cgroup->anonymous_bytes > own + MAX(notable, cgroup->limit_bytes / 10)) {
        AUTO_FREE char *path = cgroup_path_of(pid);
        if (path && strcmp(path, cgroup->path) == 0)
            string_list_add(notes,
                            "The other processes in its cgroup use more than it does. `whymem %d "
                            "--cgroup why` explains them all as one.",
                            pid);
    }
}
