/* Finds the allocation site that called a hook. A site is a stack, a thread and a kind. */
#ifndef RECORDER_SITES_H
#define RECORDER_SITES_H

#include "recorder/system.h"

enum { SITE_NO_ROOM = 0, SITE_NESTED = 1 << RECORDER_REFERENCE_BITS };

/* Call it once, before any hook can run. */
void sites_prepare(void);

/* FRAME is the CALLERS_FRAME of the function that the target has called. */
uint32_t sites_find(const uint64_t *frame, enum recorder_kind kind, uint32_t recording);

/* The caller holds the log's lock. */
void sites_release(void);

#endif
