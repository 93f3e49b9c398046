/* A capture in progress, and the part of it that finds and copies pages. capture.c says when. */
#ifndef INSPECTOR_TARGET_LIVE_CAPTURE_PAGES_H
#define INSPECTOR_TARGET_LIVE_CAPTURE_PAGES_H

#include "inspector/target/live/plan.h"
#include "inspector/target/live/track/precopy.h"

struct capture {
    const struct process *process;
    const struct capture_options *options;
    struct snapshot *snapshot;
    number_list epoll_descriptors;
    mapping_list before;  /* from smaps, which is too slow for the pause */
    mapping_list current; /* from smaps in the pause, only if pages_scan_stopped needs it */
    capture_plan plan;
    struct stop stop;
    struct copier copier;
    struct precopy precopy;
    range_list resident, shared_or_zero;
    uint64_t estimate, swapped_bytes;
    uint64_t swapped_shared_bytes; /* shared memory that is in swap at unknown addresses */
    bool is_torn;
};

enum parts { ALL_PARTS, FORKED_PARTS, UNFORKED_PARTS };

/* Reads the mappings of the stopped target, and plans the copy. */
struct error *capture_read_layout(struct capture *capture, pid_t frozen_fork);

/* Finds the pages of the parts with this need, and copies them if the scope has it. */
void capture_take_parts(struct capture *capture, enum need need, enum parts which);

/* Adds the doubts about pages that were not copied. */
void capture_explain_missing(const struct capture *capture, uint64_t failed_bytes);

#endif
