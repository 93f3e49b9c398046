/*
 * Each byte has the same chance to be picked, so the gaps between picks are exponential. A block of
 * SIZE is then sampled with the chance 1 - exp(-SIZE / mean), which the inspector divides by.
 */
#ifndef RECORDER_SAMPLING_H
#define RECORDER_SAMPLING_H

#include "recorder/system.h"

/* If it is, sampling_take has the last word. */
static inline bool sampling_is_due(uint64_t size)
{
    return __builtin_sub_overflow(self.bytes_to_sample, size, &self.bytes_to_sample) ||
           self.bytes_to_sample < 0 || self.sampled_recording != LOAD(recording_number);
}

bool sampling_take(uint64_t size);

#endif
