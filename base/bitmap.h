/* Bit arrays, stored in 64-bit words. */
#ifndef BASE_BITMAP_H
#define BASE_BITMAP_H

#include <stdbool.h>
#include <stdint.h>

static inline uint64_t bitmap_words(uint64_t bits)
{
    return (bits + 63) / 64;
}

static inline bool bitmap_test(const uint64_t *bitmap, uint64_t bit)
{
    return (bitmap[bit / 64] >> (bit % 64)) & 1;
}

static inline void bitmap_set(uint64_t *bitmap, uint64_t bit)
{
    bitmap[bit / 64] |= UINT64_C(1) << (bit % 64);
}

/* The first bit from BIT on that is set, or END. No bit from END on is set. */
static inline uint64_t bitmap_next(const uint64_t *bitmap, uint64_t bit, uint64_t end)
{
    for (; bit < end; bit = (bit | 63) + 1)
        if (bitmap[bit / 64] >> (bit % 64))
            return bit + (uint64_t)__builtin_ctzll(bitmap[bit / 64] >> (bit % 64));
    return end;
}

#endif
