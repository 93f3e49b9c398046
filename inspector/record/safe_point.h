/* Whether a thread is at a point where it can call dlopen as if its own code had. */
#ifndef INSPECTOR_RECORD_SAFE_POINT_H
#define INSPECTOR_RECORD_SAFE_POINT_H

#include "inspector/heap/allocators.h"
#include "inspector/target/trace/tracee.h"

/* The best comes first. */
enum safe_point_rank {
    SAFE_POINT_WAITING,
    SAFE_POINT_FIRST_THREAD, /* waiting; but signals for the process would go to another thread */
    SAFE_POINT_RUNNING,
    SAFE_POINT_TIMED,
    SAFE_POINT_UNFIT,
};

/* By the last look at the thread, without a stop. */
enum safe_point_rank safe_point_rank(const struct thread_watch *watch);

/* For a thread that the caller has stopped. PREVIEW's memory is read anew. */
bool safe_point_check(const struct snapshot *preview, const struct malloc_provider *provider,
                      struct unwinder *unwinder, const struct tracee *tracee);

#endif
