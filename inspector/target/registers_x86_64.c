#include "inspector/target/registers.h"

#include "base/registers_x86_64.h"

#include <elf.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

/* In the xsave area: the SSE registers begin here, and those of AVX-512 end before AMX's tiles. */
enum { XSAVE_FIRST_VECTOR = 160, XSAVE_VECTORS_END = 2688 };

void registers_take_general(struct thread *thread, const struct user_regs_struct *general)
{
    thread->registers = (struct registers){
        {general->rax, general->rdx, general->rcx, general->rbx, general->rsi, general->rdi,
         general->rbp, general->rsp, general->r8, general->r9, general->r10, general->r11,
         general->r12, general->r13, general->r14, general->r15, general->rip},
        (1U << REGISTER_COUNT) - 1};
    thread->thread_pointer = general->fs_base;
    thread->in_syscall = (int64_t)general->orig_rax >= 0;
    if (general->gs_base)
        VECTOR_PUSH(&thread->other_words, general->gs_base);
}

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

void registers_take_vectors(struct thread *thread, const uint8_t *area, size_t size)
{
    /* No vector register survives a call, so in a system call they hold only stale pointers. */
    for (size_t at = XSAVE_FIRST_VECTOR;
         !thread->in_syscall && at + 8 <= MIN(size, XSAVE_VECTORS_END); at += 8)
        if (load_word(area + at))
            VECTOR_PUSH(&thread->other_words, load_word(area + at));
}

struct user_regs_struct registers_give_general(const struct thread *thread)
{
    enum { USER_CODE = 0x33, USER_DATA = 0x2b };
    const uint64_t *values = thread->registers.values;
    return (struct user_regs_struct){.rax = values[REGISTER_RAX],
                                     .rdx = values[REGISTER_RDX],
                                     .rcx = values[REGISTER_RCX],
                                     .rbx = values[REGISTER_RBX],
                                     .rsi = values[REGISTER_RSI],
                                     .rdi = values[REGISTER_RDI],
                                     .rbp = values[REGISTER_FP],
                                     .rsp = values[REGISTER_SP],
                                     .r8 = values[REGISTER_R8],
                                     .r9 = values[REGISTER_R9],
                                     .r10 = values[REGISTER_R10],
                                     .r11 = values[REGISTER_R11],
                                     .r12 = values[REGISTER_R12],
                                     .r13 = values[REGISTER_R13],
                                     .r14 = values[REGISTER_R14],
                                     .r15 = values[REGISTER_R15],
                                     .rip = values[REGISTER_PC],
                                     .fs_base = thread->thread_pointer,
                                     .orig_rax = thread->in_syscall ? 0 : UINT64_MAX,
                                     .cs = USER_CODE,
                                     .ss = USER_DATA};
}

void registers_fetch(struct thread *thread)
{
    struct user_regs_struct general;
    if (ptrace(PTRACE_GETREGS, thread->tid, NULL, &general) != 0)
        return;
    registers_take_general(thread, &general);
    if (thread->in_syscall)
        return;
    uint8_t bytes[XSAVE_VECTORS_END] = {0};
    struct iovec area = {bytes, sizeof bytes};
    if (ptrace(PTRACE_GETREGSET, thread->tid, (long)NT_X86_XSTATE, &area) == 0)
        registers_take_vectors(thread, bytes, area.iov_len);
}
