/* Only a process itself can make a userfaultfd for its memory. The tracer has the target do that.
 */
#ifndef INSPECTOR_TARGET_TRACE_FAULT_DESCRIPTOR_H
#define INSPECTOR_TARGET_TRACE_FAULT_DESCRIPTOR_H

#include "inspector/target/trace/hold.h"
#include "inspector/target/trace/injection.h"

struct fault_descriptor {
    bool force;
    struct injector injector;
    int fd;               /* the tracer's; -1 until it exists. The target has closed its own */
    const char *obstacle; /* a string literal: why there is none yet */
};

/* Call this before the stop. */
void fault_descriptor_init(struct fault_descriptor *descriptor, pid_t reader_tid, bool force);

/* Borrows one of the stopped threads, if that is safe. Returns false if a signal interrupted it. */
bool fault_descriptor_make(struct fault_descriptor *descriptor, struct hold *hold);

/* Duplicates a descriptor of another process. Returns -1 if the kernel refuses. */
int fault_descriptor_take(pid_t pid, int fd);

#endif
