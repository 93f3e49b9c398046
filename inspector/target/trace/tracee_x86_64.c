/* On x86-64 the kernel decides how a call goes on after the stop, from the result in rax. */
#include <stddef.h>

#include "inspector/target/inject/transfer.h"
#include "inspector/target/trace/tracee.h"

#define OFFSET_OF(name) offsetof(struct user_regs_struct, name)

void tracee_read_call(const struct tracee *tracee, struct system_call *out, int64_t *result)
{
    struct user_regs_struct general;
    if (!registers_get_general(tracee->watch.tid, &general))
        return;
    *out = (struct system_call){
        (int64_t)general.orig_rax,
        {general.rdi, general.rsi, general.rdx, general.r10, general.r8, general.r9},
        general.rsp,
        general.rip};
    *result = (int64_t)general.rax;
}

void tracee_undo_call(const struct tracee *tracee)
{
    ptrace(PTRACE_POKEUSER, tracee->watch.tid, OFFSET_OF(rax), (long)RESULT_RESTART_UNLESS_HANDLER);
}

void tracee_confirm_restart(struct tracee *tracee)
{
    (void)tracee;
}

bool tracee_learn_restart(struct tracee *tracee)
{
    (void)tracee;
    return true;
}

void tracee_resume_transfer(struct tracee *tracee)
{
    transfer_resume(tracee->watch.tid, &tracee->watch.call);
}

void tracee_set_argument(pid_t tid, unsigned index, uint64_t value)
{
    static const size_t offsets[] = {OFFSET_OF(rdi), OFFSET_OF(rsi), OFFSET_OF(rdx),
                                     OFFSET_OF(r10), OFFSET_OF(r8),  OFFSET_OF(r9)};
    ptrace(PTRACE_POKEUSER, tid, offsets[index], value);
}
