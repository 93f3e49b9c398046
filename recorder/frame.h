/* The form of a stack frame on this processor. Each processor's file defines the functions. */
#ifndef RECORDER_FRAME_H
#define RECORDER_FRAME_H

#include "recorder/rule_cache.h"
#include "unwind/hotspot.h"

/* Where a frame keeps its caller's registers. LOWEST has the fp if HAS_FP. */
struct frame_slots {
    uint64_t lowest, return_address;
    bool has_fp;
};

/* What an unwind table says. The slots are relative to the frame's end, and 0 if not saved. */
struct frame_layout {
    enum rule_kind kind;
    int64_t offset, saved_fp, saved_return;
};

static inline struct rule frame_make_rule(struct frame_layout layout);

/* RULE is one from RULE_SP to RULE_WRAPPER, and its frame ends at END. */
static inline struct frame_slots frame_find_slots(struct rule rule, uint64_t end);

/* Whether a signal handler returns to ADDRESS. The caller holds the log's lock. */
static inline bool frame_is_signal_return(uint64_t address);

/* Reads the interrupted position from the SIGNAL_FRAME_BYTES at SP, and the link register or 0. */
static inline struct hotspot_position frame_leave_signal(uint64_t sp, uint64_t *link);

#if defined(__x86_64__)
#include "recorder/frame_x86_64.h"
#else
#include "recorder/frame_aarch64.h"
#endif

#endif
