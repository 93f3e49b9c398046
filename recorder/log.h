/* The records of names, frames and stacks. Each is stored once, until the recorder stops. */
#ifndef RECORDER_LOG_H
#define RECORDER_LOG_H

#include "recorder/system.h"

extern uint64_t log_chunks[RECORDER_CHUNKS];
extern uint32_t log_lock;

/* Takes the lock that the functions below need. Fails if RECORDING has ended. */
bool log_begin(uint32_t recording);
void log_end(void);

/* The reference to a record with these bytes, or 0 if there is no room. */
uint32_t log_intern(enum recorder_type type, const void *bytes, size_t size);
uint32_t log_text(const char *text);

/* Its bytes follow it. */
const struct recorder_record *log_record(uint32_t reference);

/* Whether the records have taken more than a quarter of the cap. */
bool log_is_crowded(void);

void log_release(void);

#endif
