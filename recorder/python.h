/*
 * Puts Python's frames in a site. They are not on the native stack, so they come from the thread's
 * state. No other thread changes those frames, so this works with or without the GIL.
 */
#ifndef RECORDER_PYTHON_H
#define RECORDER_PYTHON_H

#include "recorder/loaded.h"

extern bool python_is_present __attribute__((visibility("hidden")));

/* Call it for each module that a frame is in. The caller holds the log's lock. */
void python_check_module(const loaded_module *module);

/* The site that has SITE's innermost native frames, and then the thread's Python frames. It is SITE
 * itself if the thread has none, and 0 if there is no room. */
uint32_t python_extend_site(uint32_t site, uint32_t recording);

void python_before_unmapping(void);

/* Call these around dlclose, between loaded_begin_closing and loaded_end_closing. */
void python_before_closing(void);
void python_after_closing(void);

void python_reset_after_fork(void);

#endif
