/* Runs independent jobs on every core. */
#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include <stddef.h>

size_t parallel_width(void);

/* Calls JOB for each index below COUNT, starting them in order, and returns when all are done. */
void parallel_for(size_t count, void (*job)(void *context, size_t index), void *context);

#endif
