/* What a process may do that makes following its writes unsafe or unsure. */
#ifndef INSPECTOR_TARGET_LIVE_TRACK_HAZARDS_H
#define INSPECTOR_TARGET_LIVE_TRACK_HAZARDS_H

#include <sys/types.h>

#include "inspector/target/system/mapping.h"

struct tracking_hazards {
    const char *obstacle; /* a string literal: why its writes must not be followed; or NULL */
    bool has_direct_io; /* so a device may write to a page for a while after the kernel marked it */
};

/* MAPPINGS are from smaps. */
struct tracking_hazards tracking_hazards_find(pid_t tid, const mapping_list *mappings);

#endif
