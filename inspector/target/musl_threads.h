/* musl's record of a thread (struct pthread), as it is from 1.2.2. stacks.c uses this. */
#ifndef INSPECTOR_TARGET_MUSL_THREADS_H
#define INSPECTOR_TARGET_MUSL_THREADS_H

#include "inspector/target/snapshot.h"

/* The id is 0 once the thread has exited, and -1 in the child of a fork. */
pid_t musl_threads_tid(const struct memory *memory, uint64_t record);

/* Returns 0 unless the record's first word points at itself. */
uint64_t musl_threads_record_of(const struct memory *memory, uint64_t thread_pointer);
uint64_t musl_threads_pointer_of(const struct memory *memory, uint64_t record);

/* PROGRAM is a static executable, or NULL. */
bool musl_threads_have_layout(const struct snapshot *snapshot, const struct module *program);

/* Whether the C library is musl, by its name or by that layout. */
bool musl_threads_are_present(const struct snapshot *snapshot);

/* Returns the first record in *REST and advances *REST past its start, or returns 0. */
uint64_t musl_threads_next_record(struct cursor *cursor, struct range *rest);

/* If GUARD is the guard of a thread's stack, this gives the top of that stack; else 0. */
uint64_t musl_threads_top_above(const struct snapshot *snapshot, const struct mapping *guard);

/* LOCALS_SIZE is an upper bound. The first thread's record has no stack. */
void musl_threads_locate(const struct snapshot *snapshot, uint64_t record, uint64_t locals_size,
                         struct range *stack, struct range *locals);

#endif
