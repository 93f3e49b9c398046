/* Memory that a process keeps alive outside its resident set. outside/read.h collects it. */
#ifndef INSPECTOR_TARGET_OUTSIDE_H
#define INSPECTOR_TARGET_OUTSIDE_H

#include "base/names.h"
#include "inspector/target/doubts.h"

/* Saved snapshots have these numbers. */
enum outside_kind {
    /* The cgroup counts these as tmpfs. */
    OUTSIDE_MEMFD,
    OUTSIDE_TMPFS_FILE,
    OUTSIDE_SYSTEM_V,
    OUTSIDE_SHARED_MAPPING, /* MAP_SHARED | MAP_ANONYMOUS */

    OUTSIDE_SOCKET,
    OUTSIDE_PIPE,
    OUTSIDE_PAGE_TABLES,
    OUTSIDE_SWAP,
    OUTSIDE_OBJECT_KINDS,

    /* These are known only for a whole cgroup. */
    OUTSIDE_PAGE_CACHE = OUTSIDE_OBJECT_KINDS,
    OUTSIDE_LOCKED_CACHE,
    OUTSIDE_DENTRIES,
    OUTSIDE_KERNEL_STACKS,
    OUTSIDE_KERNEL, /* of no known kind */
};

enum { NO_DESCRIPTOR = -1 };

/* The kind, device and inode are its key, which is the same in every process that has it. A queue
 * between Unix sockets has the sender's inode. Page tables and swap have the pid. */
struct outside_object {
    enum outside_kind kind;
    uint64_t device, inode;
    const char *name;      /* a path, "memfd:NAME", "TCP port 80" and so on */
    uint64_t bytes;        /* in all */
    uint64_t mapped_bytes; /* the part that is in the resident set; it may exceed the whole */
    int descriptor;        /* or NO_DESCRIPTOR */
    bool is_deleted, is_mapped;
    bool is_loose;   /* it is in the process's mounts or IPC namespace, but not open or mapped */
    bool is_network; /* TCP or UDP, which cgroup v1 keeps apart from its limit */
    bool is_unsent;  /* most of a socket's bytes wait for the peer, and not for this process */
};

/* A file that may explain a part of the cgroup's memory. */
struct outside_file {
    const char *name;
    int descriptor;
    uint64_t bytes;
    bool is_cached; /* the bytes are those in the page cache; else they are the file's size */
};

typedef VECTOR(struct outside_file) outside_file_list;

/* All zero is unknown, as for a core. */
struct outside {
    bool is_known;
    VECTOR(struct outside_object) objects; /* no key occurs twice */
    outside_file_list open_files;          /* the largest on disk, if the page cache is large */
    outside_file_list shared_files; /* the largest in a tmpfs that other cgroups pay for too */
    uint64_t descriptor_count;
    uint64_t unmeasured_sockets, unmeasured_pipes;
    struct names names;
};

void outside_deinit(struct outside *outside);

/* As JSON spells it. */
const char *outside_kind_name(enum outside_kind kind);

static inline bool outside_kind_is_tmpfs(enum outside_kind kind)
{
    return kind <= OUTSIDE_SHARED_MAPPING;
}

/* The bytes that are not in the resident set. */
static inline uint64_t outside_object_bytes(const struct outside_object *object)
{
    return object->bytes - MIN(object->bytes, object->mapped_bytes);
}

/* Appends OBJECT with a copy of its name. Call outside_normalize afterwards. */
void outside_add(struct outside *outside, struct outside_object object);

/* Sorts by key, and joins the objects that have the same key. Their mapped bytes add up. */
void outside_normalize(struct outside *outside);

int outside_compare_keys(const void *left, const void *right);

/* Keeps FILE with a copy of its name if it is among the few largest. LIST is largest first. */
void outside_keep_file(struct outside *outside, outside_file_list *list, struct outside_file file);

/* The bytes of this kind that are not in the resident set. */
uint64_t outside_total(const struct outside *outside, enum outside_kind kind);

/* All bytes of the objects that a cgroup counts as tmpfs, whether or not they are mapped. */
uint64_t outside_tmpfs_bytes(const struct outside *outside);

/* Warns if so many queues could not be measured that they may matter. */
void outside_add_doubts(const struct outside *outside, doubt_list *doubts);

#endif
