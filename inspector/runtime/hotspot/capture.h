/* A capture that knows what a JVM's stacks depend on, and that its heap can wait. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_CAPTURE_H
#define INSPECTOR_RUNTIME_HOTSPOT_CAPTURE_H

#include "inspector/runtime/runtime.h"

struct error *jvm_capture(const struct runtime_instance *preview, const struct process *process,
                          const struct capture_options *options, struct snapshot **out);

#endif
