/*
 * A cache that avoids most stack walks. A walk is slow because each load waits for the one before.
 * The "shape" of a walk is the list of stack offsets that it read. If the words at those offsets
 * are the same again, the stack is the same, and the words can be loaded in parallel. Nothing here
 * is locked, because a wrong shape only gives an unknown hash.
 */
#ifndef RECORDER_MEMO_H
#define RECORDER_MEMO_H

#include "recorder/system.h"
#include "unwind/hotspot.h"

enum { MEMO_WORDS = 127, MEMO_METHODS = 31, MEMO_BLOBS = 63 };

/* The shape of a walk in progress. Offsets count words from the stack pointer. */
struct trace {
    uint16_t word_count, method_count, blob_count;
    bool uses_first_fp, is_unusable;
    uint64_t sp;
    uint64_t fp_slot; /* the slot that the current fp was read from; 0 for the first fp */
    uint64_t sp_slot; /* the same for the sp, in the caller of an interpreted frame; else 0 */
    uint16_t offsets[MEMO_WORDS]; /* interpreted methods first, then the other words */
    uint32_t blobs[MEMO_BLOBS];   /* compiled methods, as offsets from the first code heap */
};

static inline void trace_word(struct trace *trace, uint64_t address)
{
    uint64_t offset = (address - trace->sp) / 8;
    trace->is_unusable |= trace->word_count == MEMO_WORDS || offset > INT16_MAX || address % 8;
    if (!trace->is_unusable)
        trace->offsets[trace->word_count++] = (uint16_t)offset;
}

void trace_method(struct trace *trace, uint64_t address);

/* These two note that the walk depends on the frame pointer or on the stack pointer. */
static inline void trace_fp(struct trace *trace)
{
    if (trace->fp_slot)
        trace_word(trace, trace->fp_slot);
    else
        trace->uses_first_fp = true;
}

static inline void trace_sp(struct trace *trace)
{
    if (trace->sp_slot)
        trace_word(trace, trace->sp_slot);
}

void trace_blob(struct trace *trace, uint64_t blob);

/* HASH covers the part of the site that was walked before AT. AT is on the thread's own stack. */
uint32_t memo_recall(struct hotspot_position at, uint64_t hash);
void memo_learn(struct hotspot_position at, uint64_t hash, const struct trace *trace,
                uint32_t site);

/* A cache from hashes to sites. It compares 53 bits, so collisions are too rare to matter. */
uint32_t memo_get(uint64_t hash);
void memo_put(uint64_t hash, uint32_t site);

/* Call it once, before any hook can run. */
void memo_prepare(void);
void memo_release(void);

#endif
