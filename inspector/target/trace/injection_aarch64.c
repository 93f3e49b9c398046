#include "inspector/target/inject/stub_aarch64.h"
#include "inspector/target/trace/injection.h"

/*
 * The kernel must decide anew whether a signal ends the thread's own call. It does that only as a
 * call returns. So the stub makes a call that does nothing, and the tracer makes it look like the
 * thread's own. That call has the thread's x0 and x7, because a tracer cannot set the kernel's
 * copies of them. The thread can go on by itself after each of these steps.
 */
static bool hand_over(struct injection *injection)
{
    const struct borrowed_state *state = injection->state;
    pid_t tid = injection->tracee->watch.tid;
    struct user_regs_struct returned = state->saved;
    returned.pc += STUB_INSTRUCTION_BYTES;
    returned.regs[0] = (uint64_t)injection->tracee->restart;
    uint64_t mask;
    /* The thread stops at the call's entry, and again at its exit. */
    for (int stops = 0; stops < 2; stops++)
        if (!injection_follow_to(injection, stub_handed_over))
            return false;
    return memory_read_word(&injection->injector->memory,
                            state->frame.address + state->frame.mask_offset, &mask) &&
           ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0 &&
           ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask) == 0 &&
           registers_set_general(tid, &returned);
}

bool injection_reach_end(struct injection *injection)
{
    if (injection->tracee->restart)
        return hand_over(injection);
    return injection_follow_to(injection, stub_unblocked) &&
           ptrace(PTRACE_INTERRUPT, injection->tracee->watch.tid, NULL, NULL) == 0;
}
