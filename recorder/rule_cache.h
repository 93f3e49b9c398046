/* Unwind rules, which lead from one return address to the next, and their cache. */
#ifndef RECORDER_RULE_CACHE_H
#define RECORDER_RULE_CACHE_H

#include "recorder/system.h"

/* Of the four that follow the first, the odd ones go by the stack pointer. */
enum rule_kind {
    RULE_CUT,         /* nothing is known of the caller */
    RULE_SP,          /* the frame ends OFFSET above the stack pointer */
    RULE_FP,          /* or above the frame pointer */
    RULE_COMPILED,    /* as RULE_SP, while a Java method's code is still there */
    RULE_WRAPPER,     /* as RULE_FP, likewise */
    RULE_DEOPTIMIZED, /* the real return address is OFFSET above the stack pointer, likewise */
    RULE_INTERPRETED, /* the frame is to be looked up by its method */
    RULE_REALIGNED,   /* the frame's end is in the word OFFSET below the frame pointer */
    RULE_SIGNAL,
    RULE_FIRST,  /* the thread's first frame */
    RULE_NESTED, /* a hook's own frame: the allocator is calling itself, or mmap */
    RULE_NO_ROOM,
};

struct rule {
    union {
        struct {
            uint64_t offset : 24;
            uint64_t saved_fp : 8; /* words below the frame's end; 0 if it keeps its value */
            uint64_t kind : 6;
            uint64_t frame : RECORDER_REFERENCE_BITS; /* none for the JVM's glue */
        };
        uint64_t bits;
    };
    uint64_t witness; /* what a Java rule is checked by */
};

enum { RULE_CACHE_BITS = 14 };

/* It is read without a lock. An entry that is half written does not match its key. */
extern struct rule_entry {
    _Alignas(32) uint64_t check;
    struct rule rule;
} rule_cache[1 << RULE_CACHE_BITS];

/* Is mixed into every key, and changes when a module may have gone. */
extern uint64_t rule_cache_generation;

static inline struct rule_entry *rule_cache_entry(uint64_t key)
{
    return &rule_cache[key * HASH_FACTOR >> (64 - RULE_CACHE_BITS)];
}

static inline bool rule_cache_read(const struct rule_entry *entry, uint64_t key, struct rule *out)
{
    out->bits = LOAD(entry->rule.bits);
    out->witness = LOAD(entry->rule.witness);
    return (LOAD(entry->check) ^ out->bits ^ out->witness) == key;
}

/* A key has its entry, or else the one beside it. */
static inline bool rule_cache_look_up(uint64_t key, struct rule *out)
{
    const struct rule_entry *entry = rule_cache_entry(key);
    return LIKELY(rule_cache_read(entry, key, out)) ||
           rule_cache_read(&rule_cache[(entry - rule_cache) ^ 1], key, out);
}

/* The caller holds the log's lock. */
void rule_cache_store(uint64_t key, struct rule rule);

#endif
