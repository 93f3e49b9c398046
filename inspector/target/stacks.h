/* Finds each thread's stack and thread-locals. The kernel merges neighbouring mappings, so the
 * bounds come from the C library's record of the thread (struct pthread), found by its layout. */
#ifndef INSPECTOR_TARGET_STACKS_H
#define INSPECTOR_TARGET_STACKS_H

#include "inspector/target/snapshot.h"

/* The most memory that glibc keeps in its cache of stacks from joined threads. */
#define STACKS_CACHE_BYTES (40 * MIB)

struct thread_area {
    struct range stack;          /* the whole reservation; empty if unknown */
    struct range locals;         /* static thread-locals and the thread's record; may be empty */
    uint64_t thread_pointer;     /* 0 if unknown */
    uint64_t record;             /* the C library's, which is the pthread_t; 0 if unknown */
    const char *name;            /* the thread's name; empty if unknown */
    const struct thread *thread; /* NULL if it has exited and left its stack behind */
    bool inherited; /* the thread did not exit: its stack came from the parent in a fork */
};

/* The snapshot's threads in their order, then those that have exited. */
typedef VECTOR(struct thread_area) thread_area_list;

void stacks_find(const struct snapshot *snapshot, thread_area_list *out);

/* The C library's record of the thread, or 0. On x86-64 it begins at the thread pointer. */
uint64_t stacks_record_of(const struct memory *memory, uint64_t thread_pointer);

/* The stack that such a record describes; of size 0 if unknown. */
struct range stacks_in_record(const struct memory *memory, const mapping_list *mappings,
                              uint64_t record);

/* The stack of a glibc thread that ends at TOP, by the record near its end; or of size 0. */
struct range stacks_ending_at(const struct memory *memory, const mapping_list *mappings,
                              uint64_t top);

/* The thread's thread-local variables, without the C library's record of it. */
static inline struct range stacks_variables(const struct snapshot *snapshot,
                                            const struct thread_area *area)
{
    return range_intersect(area->locals, snapshot->processor->has_locals_below_pointer
                                             ? (struct range){0, area->thread_pointer}
                                             : (struct range){area->thread_pointer, UINT64_MAX});
}

/* The rest of `locals`: the record, and the words at the thread pointer. */
static inline struct range stacks_record(const struct snapshot *snapshot,
                                         const struct thread_area *area)
{
    const struct processor *processor = snapshot->processor;
    return (struct range){area->record, processor->has_locals_below_pointer || !area->thread_pointer
                                            ? area->locals.end
                                            : area->thread_pointer + processor->locals_offset};
}

/* The part of its stack that a running thread can still use, without its thread-locals. */
struct range stacks_live_part(const struct snapshot *snapshot, const struct thread_area *area);

/* Whether the threads' records have musl's layout. PROGRAM is a static executable, or NULL. */
bool stacks_are_musls(const struct snapshot *snapshot, const struct module *program);

#endif
