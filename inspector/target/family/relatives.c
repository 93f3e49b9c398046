#include "inspector/target/family/relatives.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "base/map.h"
#include "inspector/target/system/cgroup.h"
#include "inspector/target/system/container.h"
#include "inspector/target/system/proc.h"

/* A shell, sudo or sshd has less. A larger ancestor is a part of the workload. */
#define LARGEST_SHELL (32 * MIB)

struct candidate {
    pid_t pid, parent;
    uint64_t start_time;
    bool is_kernel_thread, is_zombie;
    uint32_t first_child, next_sibling; /* or NO_RELATIVE */
    bool is_inside, is_visited;
};

struct census {
    VECTOR(struct candidate) list;
    struct map by_pid;
};

static void census_deinit(struct census *census)
{
    VECTOR_DEINIT(&census->list);
    map_deinit(&census->by_pid);
}

static struct candidate *find(const struct census *census, pid_t pid)
{
    uint32_t index = map_get(&census->by_pid, (uint64_t)pid);
    return index == MAP_ABSENT ? NULL : &census->list.items[index];
}

/* /proc/PID/task/TID/children is optional, and misses children while others exit. */
static void take_census(struct census *census)
{
    pid_list all = {0};
    proc_list(0, &all);
    VECTOR_EACH (pid, &all) {
        struct proc_stat stat;
        if (!proc_read_stat(*pid, &stat))
            continue;
        map_put(&census->by_pid, (uint64_t)*pid, (uint32_t)census->list.count);
        VECTOR_PUSH(&census->list,
                    (struct candidate){*pid, stat.parent, stat.start_time, stat.is_kernel_thread,
                                       stat.state == 'Z' && stat.threads <= 1,
                                       .first_child = NO_RELATIVE, .next_sibling = NO_RELATIVE});
    }
    VECTOR_DEINIT(&all);
    for (uint32_t i = (uint32_t)census->list.count; i-- > 0;) {
        struct candidate *parent = find(census, census->list.items[i].parent);
        if (parent) {
            census->list.items[i].next_sibling = parent->first_child;
            parent->first_child = i;
        }
    }
}

static bool is_own_ancestor(const struct census *census, pid_t pid)
{
    const struct candidate *at = find(census, getppid());
    for (size_t steps = 0; at && at->pid != pid && steps < census->list.count; steps++)
        at = find(census, at->parent);
    return at && at->pid == pid;
}

static const char *find_exclusion(const struct census *census, const struct candidate *candidate)
{
    /* Its own target would stay stopped for as long as it does. */
    if (process_is_whymem(candidate->pid) && proc_read_resident_bytes(candidate->pid))
        return "it is another whymem";
    /* It may be what carries whymem's output, or the user's Ctrl-C. */
    if (is_own_ancestor(census, candidate->pid) &&
        proc_read_resident_bytes(candidate->pid) <= LARGEST_SHELL)
        return "whymem was started from it";
    return NULL;
}

/* As the child of a vfork does, until it calls exec. */
static bool borrows_memory(const struct candidate *candidate)
{
    return syscall(SYS_kcmp, candidate->pid, candidate->parent, KCMP_VM, 0, 0) == 0;
}

static void add(const struct census *census, struct candidate *candidate, uint32_t parent,
                pid_t target, struct relatives *out)
{
    if (!candidate->is_inside || candidate->is_visited || candidate->pid == getpid())
        return;
    candidate->is_visited = true;
    if (candidate->is_zombie || (parent != NO_RELATIVE && borrows_memory(candidate)))
        return;
    struct relative relative = {
        {candidate->pid, candidate->start_time},
        .parent = parent,
        .exclusion = candidate->pid == target ? NULL : find_exclusion(census, candidate)};
    proc_read_name(candidate->pid, sizeof relative.name, relative.name);
    if (parent != NO_RELATIVE)
        out->list.items[parent].has_children = true;
    VECTOR_PUSH(&out->list, relative);
}

static void add_tree(const struct census *census, struct candidate *root, pid_t target,
                     struct relatives *out)
{
    size_t next = out->list.count;
    add(census, root, NO_RELATIVE, target, out);
    for (; next < out->list.count; next++)
        for (uint32_t child = find(census, out->list.items[next].process.pid)->first_child;
             child != NO_RELATIVE; child = census->list.items[child].next_sibling)
            add(census, &census->list.items[child], (uint32_t)next, target, out);
}

static bool is_below(const char *path, const char *top)
{
    return path && starts_with(path, top) &&
           (strcmp(top, "/") == 0 ? !starts_with(path, "/..")
                                  : !path[strlen(top)] || path[strlen(top)] == '/');
}

static struct error *mark_cgroup(struct census *census, pid_t target, const char *cgroup)
{
    VECTOR_EACH (candidate, &census->list) {
        AUTO_FREE char *path = cgroup_path_of(candidate->pid);
        candidate->is_inside = is_below(path, cgroup) && !candidate->is_kernel_thread;
        if (candidate->is_kernel_thread && strcmp(cgroup, "/") == 0 && is_below(path, cgroup))
            return error_create(ERROR_FAILED,
                                "process %d is in the root cgroup, so --cgroup would pause every "
                                "process on this machine. Use --tree",
                                target);
    }
    return NULL;
}

struct error *relatives_find(const struct process *target, enum process_group group,
                             struct relatives *out)
{
    *out = (struct relatives){0};
    CLEANUP(census_deinit) struct census census = {0};
    take_census(&census);
    struct candidate *root = find(&census, target->pid);
    if (!root || root->is_zombie || root->start_time != target->start_time)
        return process_explain_exit(target->pid);
    if (group == GROUP_TREE) {
        VECTOR_EACH (candidate, &census.list)
            candidate->is_inside = true;
        add_tree(&census, root, target->pid, out);
        return NULL;
    }
    if (!(out->cgroup = cgroup_path_of(target->pid)))
        return error_create(ERROR_FAILED, "process %d is in no memory cgroup. Use --tree",
                            target->pid);
    if (group == GROUP_CONTAINER)
        container_cut_path(out->cgroup);
    TRY(mark_cgroup(&census, target->pid, out->cgroup));
    VECTOR_EACH (candidate, &census.list) {
        const struct candidate *parent = find(&census, candidate->parent);
        if (!parent || !parent->is_inside)
            add_tree(&census, candidate, target->pid, out);
    }
    return NULL;
}

void relatives_deinit(struct relatives *relatives)
{
    VECTOR_DEINIT(&relatives->list);
    free(relatives->cgroup);
    relatives->cgroup = NULL;
}
