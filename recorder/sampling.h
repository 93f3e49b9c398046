/*
 * Each byte has the same chance of being sampled, so the gaps between samples are exponential. A
 * block of SIZE is sampled with probability 1 - exp(-SIZE / mean). The inspector divides by that.
 */
#ifndef RECORDER_SAMPLING_H
#define RECORDER_SAMPLING_H

#include "recorder/system.h"

/* The fast check. If it returns true, sampling_decide makes the final decision. */
static inline bool sampling_is_due(uint64_t size)
{
    return __builtin_sub_overflow(this_thread.bytes_to_sample, size,
                                  &this_thread.bytes_to_sample) ||
           this_thread.bytes_to_sample < 0 ||
           this_thread.sampled_recording != LOAD(recording_number);
}

bool sampling_decide(uint64_t size);

#endif
