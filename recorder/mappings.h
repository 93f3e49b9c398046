/* The table of live mappings, by range. */
#ifndef RECORDER_MAPPINGS_H
#define RECORDER_MAPPINGS_H

#include "recorder/system.h"

extern uint32_t mappings_lock;

/* Adds the parts of MAPPING that are not in the table yet. Its site belongs to RECORDING. */
bool mappings_add(struct recorder_mapping mapping, uint32_t recording);

/* Returns the highest mapping that overlapped the range. Its site is 0 if there was none. */
struct recorder_mapping mappings_remove(uint64_t start, uint64_t end);

void mappings_release(void);

#endif
