/* Takes a snapshot of a running process. The process runs again when this returns. */
#ifndef INSPECTOR_TARGET_LIVE_CAPTURE_H
#define INSPECTOR_TARGET_LIVE_CAPTURE_H

#include "inspector/target/options.h"
#include "inspector/target/snapshot.h"
#include "inspector/target/system/process.h"
#include "inspector/target/trace/tracer.h"

/* If the scope fits neither in memory nor on disk, the snapshot has a smaller scope and says
 * why. */
struct error *capture(const struct process *process, const struct capture_options *options,
                      struct snapshot **out);

#endif
