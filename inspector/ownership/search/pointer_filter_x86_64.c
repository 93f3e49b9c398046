#include "inspector/ownership/search/pointer_filter.h"

#include <immintrin.h>

/* Most blocks take one round, so the branch is predicted. A masked load reads nothing beyond. */
__attribute__((target("avx2"))) static uint64_t
pointer_filter_avx2(const uint8_t *words, uint64_t count, struct range bounds,
                    const struct range *hole, uint64_t address_bits)
{
    enum { LANES = 4, ROUND = 4 * LANES };
    /* AMD's manual lets a masked load fault in a lane that it leaves out, and emulators do. */
    if (count % ROUND && ((uintptr_t)words + 8 * count - 1) % 4096 >= 4096 - 8 * ROUND)
        return pointer_filter_plain(words, count, bounds, hole, address_bits);
    /* Its comparison is signed, so both sides have their top bits turned over. */
    const __m256i start = _mm256_set1_epi64x((int64_t)bounds.start ^ INT64_MIN);
    const __m256i size = _mm256_set1_epi64x((int64_t)range_size(bounds) ^ INT64_MIN);
    const __m256i hole_start = _mm256_set1_epi64x((int64_t)hole->start ^ INT64_MIN);
    const __m256i hole_size = _mm256_set1_epi64x((int64_t)range_size(*hole) ^ INT64_MIN);
    const __m256i kept = _mm256_set1_epi64x((int64_t)address_bits);
    const __m256i lanes = _mm256_set_epi64x(3, 2, 1, 0);
    uint64_t mask = 0;
    for (uint64_t first = 0; first < count; first += ROUND) {
#pragma GCC unroll 4
        for (uint64_t at = 0; at < ROUND; at += LANES) {
            __m256i wanted =
                _mm256_cmpgt_epi64(_mm256_set1_epi64x((int64_t)(count - first - at)), lanes);
            __m256i values = _mm256_maskload_epi64(
                (const long long *)((uintptr_t)words + 8 * (first + at)), wanted);
            values = _mm256_and_si256(values, kept);
            __m256i inside = _mm256_andnot_si256(
                _mm256_cmpgt_epi64(hole_size, _mm256_sub_epi64(values, hole_start)),
                _mm256_cmpgt_epi64(size, _mm256_sub_epi64(values, start)));
            mask |=
                (uint64_t)_mm256_movemask_pd(_mm256_castsi256_pd(_mm256_and_si256(inside, wanted)))
                << (first + at);
        }
    }
    return mask;
}

pointer_filter *pointer_filter_choose(void)
{
    return __builtin_cpu_supports("avx2") ? pointer_filter_avx2 : pointer_filter_plain;
}
