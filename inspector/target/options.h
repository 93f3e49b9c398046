/* Options for taking or opening a snapshot. The data they point at must outlive the snapshot. */
#ifndef INSPECTOR_TARGET_OPTIONS_H
#define INSPECTOR_TARGET_OPTIONS_H

#include "inspector/target/snapshot.h"

/* A language runtime's hints on what to copy first and what to copy last. */
struct capture_guide {
    /* Called during the pause. Appends the pages, besides the stacks, that the stacks depend on. */
    void (*find_urgent)(void *context, const thread_list *threads, range_list *pages);
    /* Whether the runtime's collector is moving objects right now. */
    bool (*is_unsettled)(void *context);
    void *context;
    struct range bulk; /* the runtime's heap, which is copied last */
};

/* Lets a capture wait, with its preparations made, for the moment at which to stop the target. */
struct capture_trigger {
    bool (*wait)(void *context); /* returns false if the moment has not come */
    void *context;
};

/* A core that was expanded to an unlinked file. */
struct expanded_core {
    const char *path;
    bool is_open;
    int fd;
    uint64_t memory_bytes;
};

struct capture_options {
    enum snapshot_scope scope;
    uint64_t max_memory;
    const char *spill_directory;
    const string_list *debug_directories;
    const char *perf_map; /* may be NULL */

    /* For a process. */
    uint64_t max_pause; /* nanoseconds; 0 never stops the target; or PAUSE_UNLIMITED */
    bool swapped;       /* fault in what is not resident */
    bool fork, track;   /* copy from a fork; copy ahead and follow the writes */
    bool force;         /* inject even if seccomp cannot be checked */
    const struct capture_trigger
        *trigger; /* may be NULL. If it does not fire, there is no snapshot */
    /* For one of several: their cgroup, which is then not read again. Otherwise NULL. */
    const struct cgroup *family_cgroup;
    const struct capture_guide *guide; /* may be NULL */

    /* For a core; either may be NULL. */
    const char *sysroot, *executable;
    /* A pipe can be read only once. If this has its path, it keeps the core for later snapshots. */
    struct expanded_core *kept_core;
};

#endif
