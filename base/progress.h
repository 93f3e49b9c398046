/* Progress display and Ctrl-C for slow tasks. The state is global, as a signal handler sets it. */
#ifndef BASE_PROGRESS_H
#define BASE_PROGRESS_H

#include "base/error.h"

/* Called on the thread that began the task, at most ten times a second. TASK is NULL at the end. */
typedef void progress_display(const char *task, double fraction);

void progress_set_display(progress_display *display);

/* Delays the display for a moment, so that quick work shows nothing, even if it has many tasks. */
void progress_postpone(void);

/* Begins a task of TOTAL units. TASK is a literal. */
void progress_begin(const char *task, uint64_t total);

/* Any thread may call this. Returns false once the work should stop. */
bool progress_advance(uint64_t units);

/* Ends the task. Returns an error if it was interrupted, in which case its result is partial. */
struct error *progress_end(void);

/* Safe in a signal handler. */
void progress_set_interrupted(bool interrupted);
bool progress_interrupted(void);

#endif
