/* How a snapshot is to be taken or opened. What these point at must outlive it. */
#ifndef INSPECTOR_TARGET_OPTIONS_H
#define INSPECTOR_TARGET_OPTIONS_H

#include "inspector/target/snapshot.h"

/* What is known of a process's language runtime, which says what to copy first and last. */
struct capture_guide {
    /* Called during the pause. Appends the pages, besides the stacks, that the stacks depend on. */
    void (*find_urgent)(void *context, const thread_list *threads, range_list *pages);
    /* Whether its collector is moving objects at this moment. */
    bool (*is_unsettled)(void *context);
    void *context;
    struct range bulk; /* its own heap */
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
    bool fork, force;   /* copy from a fork; even if its seccomp filter cannot be checked */
    const struct capture_guide *guide; /* may be NULL */

    /* For a core; either may be NULL. */
    const char *sysroot, *executable;
};

#endif
