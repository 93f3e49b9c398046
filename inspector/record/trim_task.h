/* The remote call that has one allocator give its free memory back. */
#ifndef INSPECTOR_RECORD_TRIM_TASK_H
#define INSPECTOR_RECORD_TRIM_TASK_H

#include "inspector/record/remote_call.h"

/* Its context is a usable struct trimmer. */
extern const struct remote_task trim_task;

#endif
