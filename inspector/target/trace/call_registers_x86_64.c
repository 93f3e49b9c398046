/* The registers of a stopped thread's system call. */
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "inspector/target/registers.h"

bool registers_read_call(pid_t tid, struct system_call *call, int64_t *result)
{
    struct user_regs_struct general;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &general) != 0)
        return false;
    *call = (struct system_call){
        (int64_t)general.orig_rax,
        {general.rdi, general.rsi, general.rdx, general.r10, general.r8, general.r9},
        general.rsp,
        general.rip};
    *result = (int64_t)general.rax;
    return true;
}

#define OFFSET_OF(name) offsetof(struct user_regs_struct, name)

void registers_set_result(pid_t tid, int64_t result)
{
    ptrace(PTRACE_POKEUSER, tid, OFFSET_OF(rax), result);
}

void registers_set_argument(pid_t tid, unsigned index, uint64_t value)
{
    static const size_t offsets[] = {OFFSET_OF(rdi), OFFSET_OF(rsi), OFFSET_OF(rdx),
                                     OFFSET_OF(r10), OFFSET_OF(r8),  OFFSET_OF(r9)};
    ptrace(PTRACE_POKEUSER, tid, offsets[index], value);
}
