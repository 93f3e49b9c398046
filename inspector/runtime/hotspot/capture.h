/* Captures a JVM: the data that its stacks depend on is copied first, and the Java heap last. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_CAPTURE_H
#define INSPECTOR_RUNTIME_HOTSPOT_CAPTURE_H

#include "inspector/runtime/runtime.h"

struct error *jvm_capture(const struct runtime_instance *preview, const struct process *process,
                          const struct capture_options *options, struct snapshot **out);

#endif
