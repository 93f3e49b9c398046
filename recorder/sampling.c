#include "recorder/sampling.h"

/* Uses only integers, because floating point would set status flags that the target may read. */
static int64_t random_gap(void)
{
    enum { FRACTION_BITS = 16, LN_2 = 45426 /* in fixed point */ };
    uint64_t mixed = this_thread.random += HASH_FACTOR;
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93) | 1;
    /* Computes -log2 of a number in (0, 1): its leading zeros, then one bit for each squaring. */
    unsigned zeros = (unsigned)__builtin_clzll(mixed);
    uint64_t mantissa = mixed << zeros >> 32, logarithm = (zeros + UINT64_C(1)) << FRACTION_BITS;
    for (uint64_t bit = 1 << (FRACTION_BITS - 1); bit; bit /= 2) {
        mantissa = mantissa * mantissa >> 31;
        logarithm -= mantissa >> 32 ? bit : 0;
        mantissa >>= mantissa >> 32;
    }
    return (int64_t)((logarithm * LN_2 >> FRACTION_BITS) * LOAD(header.sample_bytes) >>
                     FRACTION_BITS);
}

bool sampling_decide(uint64_t size)
{
    uint32_t recording = LOAD(recording_number);
    if (this_thread.sampled_recording != recording) {
        this_thread.sampled_recording = recording;
        this_thread.random ^= (LOAD(header.started) + system_thread_id(system_thread())) *
                              UINT64_C(0xd1342543de82ef95);
        this_thread.bytes_to_sample = random_gap();
        if (!sampling_is_due(size))
            return false;
    }
    this_thread.bytes_to_sample = random_gap();
    return true;
}
