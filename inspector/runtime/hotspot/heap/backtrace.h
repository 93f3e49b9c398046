/* The stack that the JVM has kept in a Throwable. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_HEAP_BACKTRACE_H
#define INSPECTOR_RUNTIME_HOTSPOT_HEAP_BACKTRACE_H

#include "inspector/runtime/hotspot/heap/instances.h"

/* A zeroed one is ready for use. */
struct backtrace_reader {
    struct map classes; /* from a class's own object to its index among the JVM's classes */
    struct map known;   /* from a class, a method and a bytecode to an index into `frames` */
    VECTOR(struct source_frame) frames;
};

/* Appends indexes into the reader's frames, innermost first. The texts are the heap's labels. */
void backtrace_read(struct backtrace_reader *reader, struct instance throwable, number_list *out);
void backtrace_reader_deinit(struct backtrace_reader *reader);

#endif
