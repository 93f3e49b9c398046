/* Whether a thread is at a point where it can call dlopen as if its own code had. */
#ifndef INSPECTOR_RECORD_SAFE_POINT_H
#define INSPECTOR_RECORD_SAFE_POINT_H

#include "inspector/heap/allocator.h"

/* From /proc, without a stop. Lower is better, and a thread that is of no use gives -1. */
int safe_point_rank(pid_t tid);

/* For a thread that the caller has stopped. PREVIEW's memory is read anew. */
bool safe_point_check(const struct snapshot *preview, const struct allocator *allocator,
                      struct unwinder *unwinder, pid_t tid);

#endif
