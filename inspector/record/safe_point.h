/* Decides whether a thread is at a point where it can safely call dlopen or an allocator. */
#ifndef INSPECTOR_RECORD_SAFE_POINT_H
#define INSPECTOR_RECORD_SAFE_POINT_H

#include "inspector/heap/trimmers.h"
#include "inspector/target/trace/tracee.h"

/* From best to worst. */
enum safe_point_rank {
    SAFE_POINT_WAITING,
    SAFE_POINT_FIRST_THREAD, /* waiting, but signals for the process would go to another thread */
    SAFE_POINT_RUNNING,
    SAFE_POINT_TIMED,
    SAFE_POINT_UNFIT,
};

/* Uses the watch's latest state, and does not stop the thread. */
enum safe_point_rank safe_point_rank(const struct malloc_provider *provider,
                                     const struct thread_watch *watch);

/* The caller has stopped the thread. PREVIEW's cached pages are dropped and read again. TRIMMER is
 * what the thread is to call, or NULL for the recorder. */
bool safe_point_check(const struct snapshot *preview, const struct malloc_provider *provider,
                      const struct trimmer *trimmer, struct unwinder *unwinder,
                      const struct tracee *tracee);

#endif
