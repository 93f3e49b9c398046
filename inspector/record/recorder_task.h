/* The remote call that loads the recorder, or gives a request to one that is loaded. */
#ifndef INSPECTOR_RECORD_RECORDER_TASK_H
#define INSPECTOR_RECORD_RECORDER_TASK_H

#include "inspector/record/remote_call.h"
#include "recorder/format.h"

/* The task's context. */
struct recorder_call {
    uint64_t control; /* the recorder's control function; 0 to load the recorder */
    struct recorder_request request;
};

extern const struct remote_task recorder_task;

#endif
