#include "recorder/sampling.h"

/* In integers, since floating point would set flags that the target may read. */
static int64_t draw_gap(void)
{
    enum { FRACTION_BITS = 16, LN_2 = 45426 /* in those bits */ };
    uint64_t mixed = self.random += HASH_FACTOR;
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93) | 1;
    /* The logarithm of a number between 0 and 1: its leading zeros, less a bit for each squaring.
     */
    unsigned zeros = (unsigned)__builtin_clzll(mixed);
    uint64_t mantissa = mixed << zeros >> 32, logarithm = (zeros + UINT64_C(1)) << FRACTION_BITS;
    for (uint64_t bit = 1 << (FRACTION_BITS - 1); bit; bit /= 2) {
        mantissa = mantissa * mantissa >> 31;
        logarithm -= mantissa >> 32 ? bit : 0;
        mantissa >>= mantissa >> 32;
    }
    return (int64_t)((logarithm * LN_2 >> FRACTION_BITS) * header.sample_bytes >> FRACTION_BITS);
}

bool sampling_take(uint64_t size)
{
    uint32_t recording = LOAD(recording_number);
    if (self.sampled_recording != recording) {
        self.sampled_recording = recording;
        self.random ^=
            (header.started + system_thread_id(system_thread())) * UINT64_C(0xd1342543de82ef95);
        self.bytes_to_sample = draw_gap();
        if (!sampling_is_due(size))
            return false;
    }
    self.bytes_to_sample = draw_gap();
    return true;
}
