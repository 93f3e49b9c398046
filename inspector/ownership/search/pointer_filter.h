/* Picks out the words that may be pointers, with no branch on their values. */
#ifndef INSPECTOR_OWNERSHIP_SEARCH_POINTER_FILTER_H
#define INSPECTOR_OWNERSHIP_SEARCH_POINTER_FILTER_H

#include "base/range.h"

/* A bit for each of COUNT words, at most 64, whose ADDRESS_BITS lie within BOUNDS and outside HOLE.
 */
typedef uint64_t pointer_filter(const uint8_t *words, uint64_t count, struct range bounds,
                                const struct range *hole, uint64_t address_bits);

/* The fastest filter that this processor can run, and one that any processor can. */
pointer_filter *pointer_filter_choose(void);
pointer_filter pointer_filter_plain;

#endif
