/* What the search's queue holds. */
#ifndef INSPECTOR_OWNERSHIP_SEARCH_ENTRY_H
#define INSPECTOR_OWNERSHIP_SEARCH_ENTRY_H

#include "inspector/ownership/search/summaries.h"

/* A node that waits for its visit: its start, the field that leads to it, and whether weakly. */
struct entry {
    uint64_t word : 49; /* enough for an address of 52 bits */
    uint64_t quarter_field : 13;
    uint64_t weak : 1;
    uint64_t has_summary : 1; /* then the other bits are a `struct summed` */
};

static inline uint64_t entry_start(struct entry entry)
{
    return (uint64_t)entry.word * 8;
}

static inline uint16_t entry_field(struct entry entry)
{
    return (uint16_t)(entry.quarter_field * 4);
}

/* gcc builds a literal's bit fields on the stack, and reading them back stalls the processor. */
union entry_bits {
    uint64_t bits;
    struct entry entry;
};

static ALWAYS_INLINE struct entry entry_make(uint64_t start, uint64_t field, uint64_t weak)
{
    return (union entry_bits){start / 8 | (field & FIELD_ELEMENT) << (49 - 2) | weak << 62}.entry;
}

/* An entry with a summary has room only for a field that is among the first words, or none. */
enum { WORD_OF_ELEMENT = 31 };

struct summed {
    uint32_t node, summary, field;
};

static ALWAYS_INLINE bool entry_fits(struct summed block)
{
    return block.summary && (block.field == FIELD_ELEMENT ||
                             (block.field % 8 == 0 && block.field / 8 < WORD_OF_ELEMENT));
}

static ALWAYS_INLINE struct entry entry_pack(struct summed block)
{
    uint64_t word = MIN(block.field / 8, WORD_OF_ELEMENT);
    return (union entry_bits){block.node | ((word | 32) << SUMMARY_BITS | block.summary)
                                               << SUMMARY_NODE_BITS}
        .entry;
}

static ALWAYS_INLINE struct summed entry_unpack(struct entry entry)
{
    uint64_t bits = (union entry_bits){.entry = entry}.bits;
    uint32_t word = bits >> (SUMMARY_NODE_BITS + SUMMARY_BITS) & 31;
    return (struct summed){bits & ((1U << SUMMARY_NODE_BITS) - 1),
                           bits >> SUMMARY_NODE_BITS & ((1U << SUMMARY_BITS) - 1),
                           word == WORD_OF_ELEMENT ? FIELD_ELEMENT : 8 * word};
}

#endif
