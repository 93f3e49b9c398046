/*
 * How long work tells of its progress and learns of Ctrl-C. The state is global because a signal
 * handler sets it.
 */
#ifndef BASE_PROGRESS_H
#define BASE_PROGRESS_H

#include "base/error.h"

/* Called on the thread that began the task, at most ten times a second. NULL as TASK ends it. */
typedef void progress_display(const char *task, double fraction);

void progress_set_display(progress_display *display);

/* Work starts that may be quick, so nothing shows for a moment, however many tasks it has. */
void progress_postpone(void);

/* Begins a task of TOTAL units. TASK is a literal. */
void progress_begin(const char *task, uint64_t total);

/* From any thread. Returns false once the work should stop. */
bool progress_advance(uint64_t units);

/* Ends the task. Returns an error if it was interrupted, in which case its result is partial. */
struct error *progress_end(void);

/* Safe in a signal handler. */
void progress_set_interrupted(bool interrupted);
bool progress_interrupted(void);

#endif
