/* Picks out the words that may be pointers, with no branch on their values. */
#ifndef INSPECTOR_ANALYSIS_SIEVE_H
#define INSPECTOR_ANALYSIS_SIEVE_H

#include "base/range.h"

/* A bit for each of COUNT words, at most 64, that lies within BOUNDS. */
typedef uint64_t sieve(const uint8_t *words, uint64_t count, struct range bounds);

/* The fastest that this processor can run, and the one that any can. */
sieve *sieve_choose(void);
sieve sieve_plainly;

#endif
