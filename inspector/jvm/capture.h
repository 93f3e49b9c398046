/* A capture that knows what a JVM's stacks depend on, and that its heap can wait. */
#ifndef INSPECTOR_JVM_CAPTURE_H
#define INSPECTOR_JVM_CAPTURE_H

#include "inspector/target/capture.h"

/* The same as `capture` for a process that has no JVM. */
struct error *jvm_capture(const struct process *process, const struct capture_options *options,
                          struct snapshot **out);

#endif
