/*
 * Spares most walks. A walk is a chain of loads, each of which waits for the last. Its shape is
 * where on the stack the words were that it depended on. If those words are the same again, so is
 * the stack, and they can be loaded all at once. Nothing here is locked: a wrong shape only gives
 * an unknown hash.
 */
#ifndef RECORDER_MEMO_H
#define RECORDER_MEMO_H

#include "recorder/system.h"
#include "unwind/hotspot.h"

enum { MEMO_WORDS = 127, MEMO_METHODS = 31, MEMO_BLOBS = 63 };

/* A walk's shape while it is being taken. Places count words from the stack pointer. */
struct trace {
    uint16_t word_count, method_count, blob_count;
    bool uses_first_fp, is_spoilt;
    uint64_t sp;
    uint64_t fp_slot; /* where the present frame pointer came from; 0 if from the start */
    uint64_t sp_slot; /* likewise the stack pointer, above an interpreted frame; else 0 */
    uint16_t places[MEMO_WORDS]; /* first those of interpreted methods, then the other words */
    uint32_t blobs[MEMO_BLOBS];  /* of compiled methods, from the start of the first code heap */
};

static inline void trace_word(struct trace *trace, uint64_t address)
{
    uint64_t place = (address - trace->sp) / 8;
    trace->is_spoilt |= trace->word_count == MEMO_WORDS || place > INT16_MAX || address % 8;
    if (!trace->is_spoilt)
        trace->places[trace->word_count++] = (uint16_t)place;
}

void trace_method(struct trace *trace, uint64_t address);

/* The walk has used the frame pointer. */
static inline void trace_fp(struct trace *trace)
{
    if (trace->fp_slot)
        trace_word(trace, trace->fp_slot);
    else
        trace->uses_first_fp = true;
}

/* The walk has used the stack pointer. */
static inline void trace_sp(struct trace *trace)
{
    if (trace->sp_slot)
        trace_word(trace, trace->sp_slot);
}

void trace_blob(struct trace *trace, uint64_t blob);

/* HASH stands for all of the site that lies before AT, which is on the thread's own stack. */
uint32_t memo_recall(struct hotspot_position at, uint64_t hash);
void memo_learn(struct hotspot_position at, uint64_t hash, const struct trace *trace,
                uint32_t site);

/* A cache from hashes to sites. Two hashes have its 53 bits in common too seldom to matter. */
uint32_t memo_get(uint64_t hash);
void memo_put(uint64_t hash, uint32_t site);

void memo_release(void);

#endif
