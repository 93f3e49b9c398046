/* How to get from a return address to the next one: worked out once, then read from a cache. */
#ifndef RECORDER_RULES_H
#define RECORDER_RULES_H

#include "recorder/loaded.h"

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

/* For a hook that allocates nothing itself, so that what is allocated below it counts. */
#define PASSED_THROUGH __attribute__((section("passed_through")))

enum { RULES_CACHE_BITS = 14 };

/* It is read without a lock. An entry that is half written does not match its key. */
extern struct rule_entry {
    _Alignas(32) uint64_t check;
    struct rule rule;
} rules_cache[1 << RULES_CACHE_BITS];

/* Is mixed into every key, and changes when a module may have gone. */
extern uint64_t rules_generation;

static inline struct rule_entry *rules_entry(uint64_t key)
{
    return &rules_cache[key * HASH_FACTOR >> (64 - RULES_CACHE_BITS)];
}

static inline bool rules_read(const struct rule_entry *entry, uint64_t key, struct rule *out)
{
    out->bits = LOAD(entry->rule.bits);
    out->witness = LOAD(entry->rule.witness);
    return (LOAD(entry->check) ^ out->bits ^ out->witness) == key;
}

/* A key has its entry, or else the one beside it. */
static inline bool rules_look_up(uint64_t key, struct rule *out)
{
    const struct rule_entry *entry = rules_entry(key);
    return LIKELY(rules_read(entry, key, out)) ||
           rules_read(&rules_cache[(entry - rules_cache) ^ 1], key, out);
}

/* The caller holds the log's lock. */
void rules_store(uint64_t key, struct rule rule);

/* Works out the rule for a return address, and keeps it under KEY. */
struct rule rules_make(uint64_t return_address, uint64_t key, uint32_t recording);

/* From the module's .eh_frame. Returns false if that has nothing for the instruction at PC. */
bool rules_from_eh_frame(const loaded_module *module, uint64_t pc, struct rule *out);

#endif
