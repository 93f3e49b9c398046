/* Which of a process's threads are Java's, and their names. */
#ifndef INSPECTOR_JVM_THREADS_H
#define INSPECTOR_JVM_THREADS_H

#include "inspector/jvm/jvm.h"

struct java_thread {
    uint64_t record; /* HotSpot's; 0 for a thread that is not Java's */
    uint64_t object; /* its Thread, or 0 if that cannot be read */
    char *name;      /* NULL likewise */
};

typedef VECTOR(struct java_thread) java_thread_list;

/* Gives one for each of THREADS, in their order. JVM may be NULL. */
void java_threads_find(const struct jvm *jvm, const thread_list *threads, java_thread_list *out);
void java_threads_deinit(java_thread_list *threads);

#endif
