#include "inspector/findings/outside/sentences.h"

#include "base/units.h"

#define DETAIL(...) string_list_add(sentences->detail, __VA_ARGS__)
#define ADVICE(...) string_list_add(sentences->advice, __VA_ARGS__)

/* "Descriptors 3 to 98, 100 and 12 more." */
static void describe_descriptors(struct outside_sentences *sentences)
{
    enum { MAX_RUNS = 5 };
    const number_list *all = &sentences->group->descriptors;
    CLEANUP(string_list_deinit) string_list runs = {0};
    size_t next = 0;
    while (next < all->count && runs.count < MAX_RUNS) {
        uint64_t first = all->items[next++], last = first;
        while (next < all->count && all->items[next] == last + 1)
            last = all->items[next++];
        if (first == last)
            string_list_add(&runs, "%" PRIu64, first);
        else
            string_list_add(&runs, "%" PRIu64 " to %" PRIu64, first, last);
    }
    AUTO_FREE char *list = string_list_join(&runs, ", ");
    if (next < all->count)
        DETAIL("The descriptors are %s and %s more.", list, units_count(all->count - next).text);
    else if (all->count)
        DETAIL("The descriptor%s %s.", all->count == 1 ? " is" : "s are", list);
}

static void describe_largest(struct outside_sentences *sentences)
{
    const struct outside_group *group = sentences->group;
    const struct outside_object *largest = group->largest;
    AUTO_FREE char *place = largest->descriptor == NO_DESCRIPTOR
                                ? xstrdup("")
                                : format_text(", at descriptor %d", largest->descriptor);
    if (group->count > 1)
        DETAIL("The largest%s%s%s has %s%s.", group->is_uniform ? "" : ", ",
               group->is_uniform ? "" : largest->name, group->is_uniform ? "" : ",",
               units_size(outside_object_bytes(largest)).text, place);
}

static void advise_on_files(struct outside_sentences *sentences)
{
    const struct outside_group *group = sentences->group;
    if (outside_group_is_usual(group))
        ADVICE("The process maps this memory, but has not touched this part. If it is too large, "
               "change the setting that gives its size, such as that of a heap or a buffer pool.");
    else if (group->kind == OUTSIDE_SYSTEM_V)
        ADVICE("A segment stays until it is removed, even after the process exits. Look for a "
               "missing shmctl(IPC_RMID). `ipcs -m` lists the segments, and `ipcrm` removes one.");
    else if (group->kind == OUTSIDE_TMPFS_FILE && !group->largest->is_deleted)
        ADVICE("A file in a tmpfs is memory, and stays after the process exits. Delete what is "
               "not needed, write to a disk instead, or limit the size of the mount.");
    else
        ADVICE("The memory is freed when the last descriptor and the last mapping of it are gone. "
               "Look for a missing %s.",
               !group->mapped_count       ? "close"
               : group->descriptors.count ? "close and munmap"
                                          : "munmap");
}

static void write_files(struct outside_sentences *sentences)
{
    const struct outside_group *group = sentences->group;
    const struct outside_object *largest = group->largest;
    const char *noun = group->kind == OUTSIDE_MEMFD            ? "memfd"
                       : group->kind == OUTSIDE_SYSTEM_V       ? "shared memory segment"
                       : group->kind == OUTSIDE_SHARED_MAPPING ? "mapping"
                       : largest->is_deleted                   ? "deleted tmpfs file"
                                                               : "tmpfs file";
    bool is_unlisted = group->kind == OUTSIDE_TMPFS_FILE && !largest->inode;
    sentences->summary =
        format_text("held in %s: %s", is_unlisted ? "a tmpfs" : units_of(group->count, noun).text,
                    outside_group_name(group));
    describe_descriptors(sentences);
    describe_largest(sentences);
    if (is_unlisted)
        DETAIL("The mount has too many files to list, or some that whymem may not see.");
    else if (largest->is_loose && group->kind == OUTSIDE_TMPFS_FILE)
        DETAIL("The process does not have such a file open, so another may have written it.");
    advise_on_files(sentences);
}

/* ZGC allocates the pages of its heap's file ahead of their use. */
static void write_untouched_heap(struct outside_sentences *sentences)
{
    sentences->summary =
        xstrdup("held in the Java heap: free space that ZGC has not used yet, and no leak");
    DETAIL("ZGC has allocated it in %s.", outside_group_name(sentences->group));
    ADVICE("If the limit is too close, lower -Xms, and -Xmx or -XX:SoftMaxHeapSize.");
}

static void write_queues(struct outside_sentences *sentences)
{
    const struct outside_group *group = sentences->group;
    bool is_pipe = group->kind == OUTSIDE_PIPE;
    const char *name = outside_group_name(group);
    bool has_name = !is_pipe || strchr(name, '/');
    sentences->summary =
        format_text("queued in %s%s%s", units_of(group->count, is_pipe ? "pipe" : "socket").text,
                    has_name ? ": " : "", has_name ? name : "");
    describe_descriptors(sentences);
    describe_largest(sentences);
    if (is_pipe) {
        ADVICE("Check why the reader does not keep up, and close the pipes that are not needed.");
    } else if (2 * group->unsent_bytes > group->bytes) {
        DETAIL("Most of it waits for the peer to read it.");
        ADVICE("Close the connections of slow peers after a timeout, or lower SO_SNDBUF.");
    } else {
        DETAIL("Most of it has arrived, and waits for this process to read it.");
        ADVICE("`threads` shows what the readers are doing. Close the sockets that nothing reads.");
    }
}

static void list_files(struct outside_sentences *sentences, const outside_file_list *files,
                       const char *opening)
{
    CLEANUP(string_list_deinit) string_list parts = {0};
    VECTOR_EACH (file, files) {
        AUTO_FREE char *place = file->descriptor == NO_DESCRIPTOR
                                    ? xstrdup("")
                                    : format_text("descriptor %d, ", file->descriptor);
        string_list_add(&parts, "%s (%s%s %s)", file->name, place, units_size(file->bytes).text,
                        file->is_cached ? "cached" : "in size");
    }
    AUTO_FREE char *list = string_list_join(&parts, ", ");
    if (parts.count)
        DETAIL("%s: %s.", opening, list);
}

static void write_page_cache(struct outside_sentences *sentences)
{
    uint64_t dirty = MIN(sentences->subject->cgroup->dirty_bytes, sentences->group->bytes);
    if (dirty >= MIB)
        DETAIL("%s of it must be written to disk before it can be dropped.",
               units_size(dirty).text);
    list_files(sentences, &sentences->subject->outside->open_files, "The largest open files are");
    sentences->is_harmless = !cgroup_is_large_part(sentences->subject->cgroup, dirty / 2);
    if (sentences->is_harmless)
        ADVICE("Nothing to do. To lower the figure, call posix_fadvise with POSIX_FADV_DONTNEED on "
               "files that are used only once.");
    else
        ADVICE("Near the limit, the process will wait for the disk. Call fdatasync more often.");
}

static void write_kernel(struct outside_sentences *sentences)
{
    if (sentences->subject->cgroup->dentry_bytes == CGROUP_NONE)
        DETAIL("cgroup v1 does not tell its kinds. Most often it is dentries and inodes, from "
               "looking up or creating many file names.");
    DETAIL("Open files, epoll entries, inotify watches, BPF maps, and the pipes and Unix sockets "
           "of other processes count here%s.",
           sentences->subject->cgroup->dentry_bytes == CGROUP_NONE ? " too" : "");
    uint64_t descriptors = sentences->subject->outside->descriptor_count;
    /* A socket or a pipe takes a few KiB even when it is empty. */
    if (descriptors * 4 * KIB >= sentences->group->bytes / 4)
        ADVICE("The process has %s open, at up to a few KiB each. Look for a missing close.",
               units_of(descriptors, "descriptor").text);
    else
        ADVICE("`slabtop` on the host shows which kinds the machine has most of. To find code that "
               "tries ever new file names, use `strace -f -e trace=%%file`.");
}

static void write_of_cgroup(struct outside_sentences *sentences)
{
    const struct outside_group *group = sentences->group;
    sentences->summary = concat(outside_group_is_unexplained(group) ? "unexplained: " : "held in ",
                                group->pattern, NULL);
    switch (group->kind) {
    case OUTSIDE_PAGE_CACHE:
        write_page_cache(sentences);
        break;
    case OUTSIDE_LOCKED_CACHE:
        ADVICE("Look for a process that calls mlock on a mapped file, or for files in a ramfs.");
        break;
    case OUTSIDE_DENTRIES:
        DETAIL("The kernel caches each file name that was looked up, even one that does not exist. "
               "It counts in the container's usage and working set.");
        ADVICE(
            "If it keeps growing, look for code that tries or creates ever new file names: "
            "`strace -f -e trace=%%file` shows them. Files in a tmpfs keep theirs until deleted.");
        break;
    case OUTSIDE_KERNEL_STACKS:
        ADVICE("Each thread has one. `threads` shows those of this process.");
        break;
    case OUTSIDE_KERNEL:
        write_kernel(sentences);
        break;
    case OUTSIDE_SOCKET:
        ADVICE("These are other processes' sockets, or closed ones with unsent data. `ss -tuamp` "
               "lists them.");
        break;
    case OUTSIDE_PAGE_TABLES:
        ADVICE("Each process has its own tables for the memory that they share. Use fewer "
               "processes, or huge pages for the shared memory.");
        break;
    default:
        list_files(
            sentences, &sentences->subject->outside->shared_files,
            "It may include these files, though other cgroups pay for a part of their mount");
        ADVICE("Look at the other processes of the cgroup, and at `df -t tmpfs` and `ipcs -m`.");
    }
}

static void describe_risk(struct outside_sentences *sentences)
{
    const struct outside_group *group = sentences->group;
    const struct cgroup *cgroup = sentences->subject->cgroup;
    enum oom_risk risk = outside_group_risk(group, cgroup);
    bool is_network = group->largest ? group->largest->is_network : group->kind == OUTSIDE_SOCKET;
    if (group->kind == OUTSIDE_SWAP)
        DETAIL("It cannot cause an OOM kill by itself, but one comes sooner when swap is full.");
    else if (risk == OOM_NO)
        DETAIL("The kernel reclaims it when memory is short, so it does not cause an OOM kill.");
    else if (risk == OOM_UNKNOWN)
        DETAIL("The kernel reclaims dentries and inodes, but the rest can cause an OOM kill.");
    else if (is_network && cgroup->version == 1)
        DETAIL("cgroup v1 does not count it against the limit, so it can cause an OOM kill only "
               "when the whole machine is short of memory.");
    else
        DETAIL("It is not in the resident size, but it can cause an OOM kill.");
}

void outside_sentences_write(struct outside_sentences *sentences)
{
    const struct outside_group *group = sentences->group;
    if (group->is_of_cgroup) {
        write_of_cgroup(sentences);
    } else if (group->kind == OUTSIDE_MEMFD && outside_group_is_usual(group) &&
               starts_with(outside_group_name(group), "memfd:java_heap")) {
        write_untouched_heap(sentences);
    } else if (outside_kind_is_tmpfs(group->kind)) {
        write_files(sentences);
    } else if (group->kind == OUTSIDE_PAGE_TABLES) {
        sentences->summary = xstrdup("held in page tables");
        ADVICE("Each %s of addresses that was ever touched needs a page of tables. Keep the data "
               "closer together, and unmap what is not needed. `maps` shows the largest mappings.",
               units_size(2 * MIB).text);
    } else if (group->kind == OUTSIDE_SWAP) {
        sentences->summary = xstrdup("held in swap");
        ADVICE("`maps` shows which regions it is in. A leak often ends up in swap, because nothing "
               "touches it: `leaks --swapped` reads it back in and searches it.");
    } else {
        write_queues(sentences);
    }
    describe_risk(sentences);
}
