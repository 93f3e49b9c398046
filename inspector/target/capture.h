/* Takes a snapshot of a running process. The process runs again when this returns. */
#ifndef INSPECTOR_TARGET_CAPTURE_H
#define INSPECTOR_TARGET_CAPTURE_H

#include "inspector/target/process.h"
#include "inspector/target/snapshot.h"
#include "inspector/target/tracer.h"

/* What these point at must outlive the snapshot. */
struct capture_options {
    enum snapshot_scope scope;
    uint64_t max_pause; /* nanoseconds; 0 never stops the target; or PAUSE_UNLIMITED */
    bool swapped;       /* fault in what is not resident */
    uint64_t max_memory;
    const char *spill_directory;
    const string_list *debug_directories;
};

/* If the scope fits neither in memory nor on disk, the snapshot has a lesser one and says why. */
struct error *capture(const struct process *process, const struct capture_options *options,
                      struct snapshot **out);

#endif
