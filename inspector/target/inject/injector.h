/* Prepares to run code in a process: opens its memory, places the stub, and checks stack space. */
#ifndef INSPECTOR_TARGET_INJECT_INJECTOR_H
#define INSPECTOR_TARGET_INJECT_INJECTOR_H

#include "inspector/target/inject/seccomp.h"
#include "inspector/target/inject/stub.h"
#include "inspector/target/system/proc.h"

struct injector {
    struct memory memory; /* the target's, read live */
    int memory_fd;
    mapping_list mappings;
    uint64_t stub; /* its address */
    bool has_musl; /* the caller sets this before it calls a function */
};

/* Does not change the process, which may be running. Returns NULL, or why injection is
 * impossible. */
const char *injector_init(struct injector *injector, pid_t tid);
/* Call this after injector_init, even after a failure. */
void injector_deinit(struct injector *injector);

/* Where LABEL of the stub is in the target. */
static inline uint64_t injector_address(const struct injector *injector, const uint8_t *label)
{
    return injector->stub + ((uintptr_t)label - (uintptr_t)stub_start);
}

bool injector_write(const struct injector *injector, uint64_t address, const void *bytes,
                    size_t size);

/* The functions below need a thread that the caller has stopped, and that nothing else has. */

/* Whether the thread is on its own stack, with SIZE bytes free below the red zone. */
bool injector_has_room(const struct injector *injector, pid_t tid, size_t size);

/* Whether the stub can restore the thread, has room for that, and ends no restartable sequence. */
bool injector_suits(const struct injector *injector, pid_t tid);

/* Checks system calls that the stub would make against the thread's seccomp filters. */
enum seccomp_verdict injector_check_calls(const struct injector *injector, pid_t tid,
                                          const struct injected_call *calls, size_t count);

#endif
