/* Unwind rules, which lead from one return address to the next, and their cache. */
#ifndef RECORDER_RULE_CACHE_H
#define RECORDER_RULE_CACHE_H

#include "recorder/system.h"

/* The order matters: from RULE_SP to RULE_WRAPPER, the odd values use the stack pointer. */
enum rule_kind {
    RULE_CUT,         /* nothing is known of the caller */
    RULE_SP,          /* the frame ends OFFSET above the stack pointer */
    RULE_FP,          /* the frame ends OFFSET above the frame pointer */
    RULE_COMPILED,    /* like RULE_SP, valid until the Java method's code is freed */
    RULE_WRAPPER,     /* like RULE_FP, valid until the Java method's code is freed */
    RULE_DEOPTIMIZED, /* the real return address is OFFSET above the sp; valid as above */
    RULE_INTERPRETED, /* the frame is to be looked up by its method */
    RULE_REALIGNED,   /* the frame's end is in the word OFFSET below the frame pointer */
    RULE_UNSIZED,     /* the fp leads to the caller's registers, but not to the frame's end */
    RULE_LEAF,        /* like RULE_SP, but the return address is still in the link register */
    RULE_SIGNAL,
    RULE_FIRST,  /* the thread's outermost frame */
    RULE_NESTED, /* a hook's own frame: the allocator is calling itself, or mmap */
    RULE_NO_ROOM,
};

struct rule {
    union {
        struct {
            uint64_t offset : 24;
            uint64_t saved : 8; /* the fp's slot, in words below the frame's end; or 0 */
            uint64_t kind : 4;
            /* These two are for a processor with a link register. */
            uint64_t is_from_base : 1; /* `saved` counts up from the sp or the fp */
            uint64_t lacks_fp : 1;     /* `saved` is the slot of the return address */
            uint64_t frame : RECORDER_REFERENCE_BITS; /* none for the JVM's glue */
        };
        uint64_t bits;
    };
    uint64_t signature; /* identifies the code or method of a Java rule, to detect a stale rule */
};

enum { RULE_CACHE_BITS = 14 };

/* The cache is read without a lock. A half-written entry does not match its key. */
extern struct rule_entry {
    _Alignas(32) uint64_t check;
    struct rule rule;
} rule_cache[1 << RULE_CACHE_BITS];

/* This is mixed into every key. It changes whenever a module may have been unloaded. */
extern uint64_t rule_cache_generation;

static inline struct rule_entry *rule_cache_entry(uint64_t key)
{
    return &rule_cache[key * HASH_FACTOR >> (64 - RULE_CACHE_BITS)];
}

static inline bool rule_cache_read(const struct rule_entry *entry, uint64_t key, struct rule *out)
{
    out->bits = LOAD(entry->rule.bits);
    out->signature = LOAD(entry->rule.signature);
    /* A Java rule is checked against the JVM's tables, which were read before it was stored. */
    return (ACQUIRE(entry->check) ^ out->bits ^ out->signature) == key;
}

/* A key is either in its own entry or in the neighboring entry. */
static inline bool rule_cache_look_up(uint64_t key, struct rule *out)
{
    const struct rule_entry *entry = rule_cache_entry(key);
    return LIKELY(rule_cache_read(entry, key, out)) ||
           rule_cache_read(&rule_cache[(entry - rule_cache) ^ 1], key, out);
}

/* The caller holds the log's lock. */
void rule_cache_store(uint64_t key, struct rule rule);

#endif
