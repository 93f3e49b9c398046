/* glibc's record of a thread (struct pthread), which is what a pthread_t points at. */
#ifndef INSPECTOR_TARGET_GLIBC_THREADS_H
#define INSPECTOR_TARGET_GLIBC_THREADS_H

#include "inspector/target/snapshot.h"

enum { GLIBC_RECORD_ALIGNMENT = 64, GLIBC_RECORD_BYTES = 2368 /* at most */ };

/* Each of these returns 0 if there is none. */
uint64_t glibc_threads_record_of(const struct memory *memory, uint64_t thread_pointer);
uint64_t glibc_threads_pointer_of(const struct memory *memory, uint64_t record);
uint64_t glibc_threads_record_below(const struct memory *memory, uint64_t stack_top);

/* Returns the first record in *REST and advances *REST past its start, or returns 0. */
uint64_t glibc_threads_next_record(struct cursor *cursor, struct range *rest);

pid_t glibc_threads_tid(const struct memory *memory, uint64_t record);
bool glibc_threads_is_exiting(const struct memory *memory, uint64_t record);

/* The address of the thread's table of each module's thread-locals, which glibc calls the DTV. */
uint64_t glibc_threads_table(const struct memory *memory, uint64_t thread_pointer);

/* The size of the static thread-locals by that table, for a core that lacks the modules' headers.
 */
uint64_t glibc_threads_measure_locals(const struct snapshot *snapshot, uint64_t thread_pointer);

#endif
