/* Starting, pausing and stopping, and the clock. */
#ifndef RECORDER_CONTROL_H
#define RECORDER_CONTROL_H

#include "recorder/system.h"

/* Gets the current tick. After the deadline, it stops the recording and returns false. */
bool control_tick(uint32_t *tick);

static inline void control_note_gap(enum recorder_gap gap)
{
    __atomic_or_fetch(&header.gaps, (uint8_t)gap, __ATOMIC_RELEASE);
}

/* Starts the first recording. The constructor calls this if the process has its C library. */
void control_initialize(char **environment);

#endif
