/* How a snapshot is to be taken or opened. What these point at must outlive it. */
#ifndef INSPECTOR_TARGET_OPTIONS_H
#define INSPECTOR_TARGET_OPTIONS_H

#include "inspector/target/snapshot.h"

struct capture_options {
    enum snapshot_scope scope;
    uint64_t max_memory;
    const char *spill_directory;
    const string_list *debug_directories;

    /* For a process. */
    uint64_t max_pause; /* nanoseconds; 0 never stops the target; or PAUSE_UNLIMITED */
    bool swapped;       /* fault in what is not resident */
    bool fork, force;   /* copy from a fork; even if its seccomp filter cannot be checked */

    /* For a core; either may be NULL. */
    const char *sysroot, *executable;
};

#endif
