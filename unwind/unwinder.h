/* From a thread's registers and the target's memory to its frames. */
#ifndef UNWIND_UNWINDER_H
#define UNWIND_UNWINDER_H

#include "base/processor.h"
#include "symbols/hotspot/layout.h"
#include "unwind/stack.h"

/*
 * PID is the target if it is a process on this machine, else 0. It is never traced or read. VM is
 * NULL unless the target is a JVM whose tables have all the items for unwinding.
 */
struct unwinder *unwinder_create(const struct memory *memory, module_list *modules,
                                 const struct hotspot *vm, pid_t pid);
void unwinder_destroy(struct unwinder *unwinder);

/* Replaces the contents of OUT. JAVA_THREAD is HotSpot's record of the thread, or 0. */
void unwinder_walk(struct unwinder *unwinder, const struct registers *start, uint64_t java_thread,
                   struct stack *out);

/* Cuts a stack that has too many frames. */
void unwinder_limit(struct stack *out);

#endif
