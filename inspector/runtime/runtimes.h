/* The list of language runtimes, and those of them that one process has. */
#ifndef INSPECTOR_RUNTIME_RUNTIMES_H
#define INSPECTOR_RUNTIME_RUNTIMES_H

#include "inspector/runtime/runtime.h"

/* These end with NULL. */
extern const struct runtime *const runtimes_known[];
/* The allocator of MANAGED, which may be NULL, is left out. The list lasts until the next call. */
const struct allocator *const *runtimes_allocators(const struct runtime_instance *managed);

struct runtimes {
    VECTOR(struct runtime_instance *) list;
    struct runtime_instance *managed; /* the first whose objects can be read, or NULL */
    struct runtime_instance *unwound; /* the first whose frames can be, or NULL */
};

void runtimes_open(const struct snapshot *snapshot, doubt_list *doubts, struct runtimes *out);
void runtimes_close(struct runtimes *runtimes);

/* The unwinder for the process's stacks, with the frames of the runtime that can be unwound. */
struct unwinder *runtimes_create_unwinder(const struct runtimes *runtimes,
                                          struct snapshot *snapshot, pid_t pid);

/* The runtime that lives in MODULE, or NULL. */
const struct runtime_instance *runtimes_in_module(const struct runtimes *runtimes,
                                                  const struct module *module);

/* The advice of the first runtime whose objects are not followed, or NULL. */
const char *runtimes_advice(const struct runtimes *runtimes);

/* Whether one of these mappings is the library of a runtime that can be read. */
bool runtimes_may_be_in(const mapping_list *mappings);

/* Takes a snapshot of a running process, in the way that its runtime needs. */
struct error *runtimes_capture(const struct process *process, const struct capture_options *options,
                               struct snapshot **out);

#endif
