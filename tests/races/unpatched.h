#ifndef TESTS_RACES_UNPATCHED_H
#define TESTS_RACES_UNPATCHED_H

#include "recorder/hooks.h"

void unpatched_load(void);
hook_function *unpatched_hook(const char *name);
void unpatched_request(enum recorder_state state, uint64_t sample_bytes);
uint64_t unpatched_count_blocks(void);

#endif
