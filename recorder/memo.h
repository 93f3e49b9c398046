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

enum { MEMO_WORDS = 125, MEMO_BLOBS = 48, MEMO_IS_METHOD = 1 << 15 };

struct shape {
    _Alignas(64) uint16_t word_count;
    uint16_t blob_count;
    bool uses_first_fp, has_methods;
    uint16_t words[MEMO_WORDS]; /* from the stack pointer; flagged where an interpreted method is */
    uint32_t blobs[MEMO_BLOBS]; /* of compiled methods, from the start of the first code heap */
};

/* A walk's shape while it is being taken. */
struct trace {
    struct shape shape;
    uint64_t sp;
    uint64_t fp_slot; /* where the present frame pointer came from; 0 if from the start */
    bool is_spoilt;
};

static inline void trace_word(struct trace *trace, uint64_t address, uint16_t flag)
{
    uint64_t index = (address - trace->sp) / 8;
    trace->is_spoilt |=
        trace->shape.word_count == MEMO_WORDS || index >= MEMO_IS_METHOD || address % 8;
    if (!trace->is_spoilt)
        trace->shape.words[trace->shape.word_count++] = (uint16_t)index | flag;
    trace->shape.has_methods |= flag;
}

/* The walk has used the frame pointer. */
static inline void trace_fp(struct trace *trace)
{
    if (trace->fp_slot)
        trace_word(trace, trace->fp_slot, 0);
    else
        trace->shape.uses_first_fp = true;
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

static inline uint64_t memo_mix(uint64_t left, uint64_t right)
{
    __uint128_t product =
        (__uint128_t)(left ^ HASH_FACTOR) * (right ^ UINT64_C(0xd6e8feb86659fd93));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

#endif
