/* What it takes to run code in a process: its memory, a place for the stub, and a stack with room.
 */
#ifndef INSPECTOR_TARGET_INJECT_INJECTOR_H
#define INSPECTOR_TARGET_INJECT_INJECTOR_H

#include "inspector/target/inject/stub.h"
#include "inspector/target/proc.h"

struct injector {
    struct memory memory; /* the target's, read live */
    int memory_fd;
    mapping_list mappings;
    uint64_t stub; /* its address */
};

/* The process may be running, and is not changed. Returns NULL, or why nothing can be injected. */
const char *injector_init(struct injector *injector, pid_t tid);
/* Follows injector_init whether that fails or not. */
void injector_deinit(struct injector *injector);

/* Where LABEL of the stub is in the target. */
static inline uint64_t injector_address(const struct injector *injector, const uint8_t *label)
{
    return injector->stub + ((uintptr_t)label - (uintptr_t)stub_start);
}

bool injector_write(const struct injector *injector, uint64_t address, const void *bytes,
                    size_t size);

/* The rest is for a thread that nothing but the caller has stopped. */

/* Whether it is on its own stack, with SIZE bytes free below the red zone. */
bool injector_has_room(const struct injector *injector, pid_t tid, size_t size);

/* Whether it has room for a call, and no shadow stack or restartable sequence at work. */
bool injector_suits(const struct injector *injector, pid_t tid);

#endif
