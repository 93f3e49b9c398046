#include "inspector/target/registers.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

/* In the xsave area: the SSE registers begin here, and those of AVX-512 end before AMX's tiles. */
enum { XSAVE_FIRST_VECTOR = 160, XSAVE_VECTORS_END = 2688 };

static void take_general(const struct user_regs_struct *from, struct thread *thread)
{
    thread->registers =
        (struct registers){{from->rax, from->rdx, from->rcx, from->rbx, from->rsi, from->rdi,
                            from->rbp, from->rsp, from->r8, from->r9, from->r10, from->r11,
                            from->r12, from->r13, from->r14, from->r15, from->rip},
                           (1U << REGISTER_COUNT) - 1};
    thread->thread_pointer = from->fs_base;
    thread->in_syscall = (int64_t)from->orig_rax >= 0;
    if (from->gs_base)
        VECTOR_PUSH(&thread->other_words, from->gs_base);
}

bool registers_busy_in(pid_t tid, struct range code)
{
    /* The kernel's own codes for a call that it will restart. */
    enum { FIRST_RESTART_CODE = 512, LAST_RESTART_CODE = 516 };
    struct user_regs_struct general;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &general) != 0 || !range_contains(code, general.rip))
        return false;
    uint64_t failure = -general.rax;
    bool was_waiting =
        failure == EINTR || (failure >= FIRST_RESTART_CODE && failure <= LAST_RESTART_CODE);
    return (int64_t)general.orig_rax < 0 || !was_waiting;
}

void registers_fetch(struct thread *thread)
{
    struct user_regs_struct general;
    if (ptrace(PTRACE_GETREGS, thread->tid, NULL, &general) != 0)
        return;
    take_general(&general, thread);
    /* No vector register survives a call, so in a system call they hold only stale pointers. */
    if (thread->in_syscall)
        return;
    uint64_t words[XSAVE_VECTORS_END / sizeof(uint64_t)] = {0};
    struct iovec area = {words, sizeof words};
    if (ptrace(PTRACE_GETREGSET, thread->tid, (long)NT_X86_XSTATE, &area) != 0)
        return;
    for (size_t i = XSAVE_FIRST_VECTOR / sizeof *words; i < area.iov_len / sizeof *words; i++)
        if (words[i])
            VECTOR_PUSH(&thread->other_words, words[i]);
}
