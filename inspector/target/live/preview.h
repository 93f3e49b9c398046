/* A view of a running process that does not stop it, and reads its memory only on demand. */
#ifndef INSPECTOR_TARGET_LIVE_PREVIEW_H
#define INSPECTOR_TARGET_LIVE_PREVIEW_H

#include "inspector/target/options.h"
#include "inspector/target/system/process.h"

/*
 * A snapshot with the process's mappings and modules, whose memory is read live. It has no threads
 * and no residency. *OUT is NULL if IS_WANTED is given and returns false.
 */
struct error *preview_open(const struct process *process, const struct capture_options *options,
                           bool (*is_wanted)(const mapping_list *), struct snapshot **out);

/* A cheaper view, with only the anonymous ones of these mappings. NULL if it cannot be read. */
struct snapshot *preview_open_anonymous(pid_t tid, const mapping_list *mappings);

/* For controlling the recorder. The few pages that are read are brought back from swap. */
struct error *preview_open_with_swapped(const struct process *process,
                                        const struct capture_options *options,
                                        struct snapshot **out);

#endif
