#include "inspector/target/outside.h"

#include "base/units.h"

void outside_deinit(struct outside *outside)
{
    VECTOR_DEINIT(&outside->objects);
    VECTOR_DEINIT(&outside->open_files);
    VECTOR_DEINIT(&outside->shared_files);
    names_deinit(&outside->names);
}

const char *outside_kind_name(enum outside_kind kind)
{
    static const char *const names[] = {[OUTSIDE_MEMFD] = "memfd",
                                        [OUTSIDE_TMPFS_FILE] = "tmpfs-file",
                                        [OUTSIDE_SYSTEM_V] = "sysv-segment",
                                        [OUTSIDE_SHARED_MAPPING] = "shared-mapping",
                                        [OUTSIDE_SOCKET] = "socket",
                                        [OUTSIDE_PIPE] = "pipe",
                                        [OUTSIDE_PAGE_TABLES] = "page-tables",
                                        [OUTSIDE_SWAP] = "swap",
                                        [OUTSIDE_PAGE_CACHE] = "page-cache",
                                        [OUTSIDE_LOCKED_CACHE] = "locked-page-cache",
                                        [OUTSIDE_DENTRIES] = "dentries-and-inodes",
                                        [OUTSIDE_KERNEL_STACKS] = "kernel-stacks",
                                        [OUTSIDE_KERNEL] = "kernel"};
    return names[kind];
}

void outside_add(struct outside *outside, struct outside_object object)
{
    object.name = names_keep(&outside->names, object.name);
    VECTOR_PUSH(&outside->objects, object);
}

int outside_compare_keys(const void *left, const void *right)
{
    const struct outside_object *first = left, *second = right;
    int order = COMPARE(first->kind, second->kind);
    order = order ? order : COMPARE(first->device, second->device);
    return order ? order : COMPARE(first->inode, second->inode);
}

/* Of objects with one key, the one with the lowest descriptor gives the name. */
static int compare_objects(const void *left, const void *right)
{
    const struct outside_object *first = left, *second = right;
    int order = outside_compare_keys(left, right);
    order = order ? order : COMPARE((unsigned)first->descriptor, (unsigned)second->descriptor);
    return order ? order : COMPARE(second->bytes, first->bytes);
}

void outside_normalize(struct outside *outside)
{
    VECTOR_SORT(&outside->objects, compare_objects);
    struct outside_object *last = NULL;
    size_t kept = 0;
    VECTOR_EACH (object, &outside->objects) {
        if (!last || outside_compare_keys(last, object) != 0) {
            last = &outside->objects.items[kept++];
            *last = *object;
            continue;
        }
        last->bytes = MAX(last->bytes, object->bytes);
        last->mapped_bytes += object->mapped_bytes;
        last->is_mapped |= object->is_mapped;
        last->is_loose &= object->is_loose;
    }
    outside->objects.count = kept;
}

static int compare_files(const void *left, const void *right)
{
    return COMPARE(((const struct outside_file *)right)->bytes,
                   ((const struct outside_file *)left)->bytes);
}

void outside_keep_file(struct outside *outside, outside_file_list *list, struct outside_file file)
{
    enum { MAX_FILES = 5 };
    if (file.bytes < MIB || (list->count == MAX_FILES && file.bytes <= VECTOR_LAST(list)->bytes))
        return;
    file.name = names_keep(&outside->names, file.name);
    VECTOR_PUSH(list, file);
    VECTOR_SORT(list, compare_files);
    list->count = MIN(list->count, MAX_FILES);
}

uint64_t outside_total(const struct outside *outside, enum outside_kind kind)
{
    uint64_t total = 0;
    VECTOR_EACH (object, &outside->objects)
        total += object->kind == kind ? outside_object_bytes(object) : 0;
    return total;
}

uint64_t outside_tmpfs_bytes(const struct outside *outside)
{
    uint64_t total = 0;
    VECTOR_EACH (object, &outside->objects)
        total += outside_kind_is_tmpfs(object->kind) ? object->bytes : 0;
    return total;
}

void outside_add_doubts(const struct outside *outside, doubt_list *doubts)
{
    enum { MANY_QUEUES = 64 };
    if (outside->unmeasured_sockets >= MANY_QUEUES)
        doubts_add(doubts, DOUBT_SNAPSHOT_NOTE,
                   "the bytes queued in %s are not counted. Run whymem in the process's network "
                   "namespace, or as root on the host. The kernel needs its sock_diag modules",
                   units_of(outside->unmeasured_sockets, "socket").text)
            ->topics = TOPIC_LEDGER;
    if (outside->unmeasured_pipes >= MANY_QUEUES)
        doubts_add(doubts, DOUBT_SNAPSHOT_NOTE,
                   "the bytes queued in %s are not counted. That needs Linux 5.6 or later, and the "
                   "right to call pidfd_getfd. A full pipe usually has 64 KiB",
                   units_of(outside->unmeasured_pipes, "pipe").text)
            ->topics = TOPIC_LEDGER;
}
