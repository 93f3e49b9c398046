/* Finds the Java threads among a process's threads, and their names. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_THREADS_H
#define INSPECTOR_RUNTIME_HOTSPOT_THREADS_H

#include "inspector/runtime/hotspot/jvm.h"

/* OUT gets one entry for each of THREADS, in the same order. */
void java_threads_find(const struct jvm *jvm, const thread_list *threads, java_thread_list *out);
void java_threads_deinit(java_thread_list *threads);

#endif
