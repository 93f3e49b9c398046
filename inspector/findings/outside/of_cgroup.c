/* Groups for what the cgroup is charged beyond the objects that are known. */
#include "inspector/findings/outside/groups.h"

static uint64_t minus(uint64_t whole, uint64_t part)
{
    return whole - MIN(whole, part);
}

static uint64_t network_bytes(const struct outside *outside)
{
    uint64_t total = 0;
    VECTOR_EACH (object, &outside->objects)
        total += object->is_network ? object->bytes : 0;
    return total;
}

/* In a cgroup of many programs, such as a login session, these counters say little about one of
 * them. There they count only when they take much of a limit. */
static bool is_notable(const struct outside_subject *subject, enum outside_kind kind,
                       uint64_t bytes)
{
    return cgroup_is_large_part(subject->cgroup, bytes) ||
           (kind != OUTSIDE_PAGE_CACHE && bytes >= 16 * MIB &&
            cgroup_is_mostly(subject->cgroup, subject->anonymous_bytes));
}

void outside_groups_add_cgroup(const struct outside_subject *subject, outside_group_list *out)
{
    const struct cgroup *cgroup = subject->cgroup;
    const struct outside *outside = subject->outside;
    if (!cgroup->has_details || !outside->is_known)
        return;
    uint64_t dentries = cgroup->dentry_bytes == CGROUP_NONE ? 0 : cgroup->dentry_bytes;
    uint64_t own_tables = outside_total(outside, OUTSIDE_PAGE_TABLES);
    uint64_t network = network_bytes(outside);
    /* The queues of pipes and of Unix sockets have no counter of their own. */
    uint64_t known =
        dentries + cgroup->kernel_stack_bytes + MAX(cgroup->page_table_bytes, own_tables) +
        (cgroup->version == 2 ? cgroup->socket_bytes : 0) + outside_total(outside, OUTSIDE_PIPE) +
        minus(outside_total(outside, OUTSIDE_SOCKET), network);
    const struct {
        enum outside_kind kind;
        const char *name;
        uint64_t bytes;
    } parts[] = {
        {OUTSIDE_TMPFS_FILE, "the cgroup's other tmpfs and shared memory",
         cgroup_tmpfs_beyond(cgroup, outside_tmpfs_bytes(outside))},
        {OUTSIDE_SOCKET, "the cgroup's other sockets", minus(cgroup->socket_bytes, network)},
        {OUTSIDE_PAGE_TABLES, "the cgroup's other page tables",
         minus(cgroup->page_table_bytes, own_tables)},
        {OUTSIDE_PAGE_CACHE, "the cgroup's page cache",
         minus(cgroup->page_cache_bytes, MAX(cgroup->locked_bytes, subject->file_bytes))},
        {OUTSIDE_LOCKED_CACHE, "the cgroup's locked page cache",
         minus(cgroup->locked_bytes, subject->file_bytes)},
        {OUTSIDE_DENTRIES, "the cgroup's dentries and inodes", dentries},
        {OUTSIDE_KERNEL_STACKS, "the cgroup's kernel stacks", cgroup->kernel_stack_bytes},
        {OUTSIDE_KERNEL, "the cgroup's other kernel memory", minus(cgroup->kernel_bytes, known)},
    };
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (parts[i].bytes && is_notable(subject, parts[i].kind, parts[i].bytes))
            VECTOR_PUSH(out, (struct outside_group){parts[i].kind, true, xstrdup(parts[i].name),
                                                    .bytes = parts[i].bytes});
}
