#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "base/registers_x86_64.h"
#include "inspector/target/inject/injector.h"
#include "inspector/target/inject/transfer.h"
#include "inspector/target/registers.h"

/* The stub pops the fields before `message` off the stack, in this order. */
struct transfer_frame {
    uint64_t done, rdi, rsi, rdx, r10, flags, pc, sp;
    struct msghdr message;
    struct iovec vectors[];
};

static void resume(const struct injector *injector, pid_t tid, const struct transfer_rest *rest,
                   struct user_regs_struct registers)
{
    size_t count = rest->vectors.count, vectors_size = count * sizeof(struct iovec);
    size_t size = sizeof(struct transfer_frame) + vectors_size;
    uint64_t place = registers.rsp - RED_ZONE_BYTES - size;
    uint64_t vectors = place + offsetof(struct transfer_frame, vectors);
    const struct transfer_frame frame = {
        rest->done,
        registers.rdi,
        registers.rsi,
        registers.rdx,
        registers.r10,
        registers.eflags,
        registers.rip,
        registers.rsp,
        {.msg_iov = (struct iovec *)(uintptr_t)vectors, .msg_iovlen = count}};
    if (!injector_has_room(injector, tid, size) ||
        !stub_install(&injector->memory, injector->stub, tid) ||
        !injector_write(injector, place, &frame, sizeof frame) ||
        (count && !injector_write(injector, vectors, rest->vectors.items, vectors_size)))
        return;
    const uint64_t *arguments = rest->call.arguments;
    registers.rdi = arguments[0];
    registers.rsi = rest->form == TRANSFER_PLAIN ? arguments[1]
                    : rest->form == TRANSFER_VECTORS
                        ? vectors
                        : place + offsetof(struct transfer_frame, message);
    registers.rdx = rest->form == TRANSFER_VECTORS ? count : arguments[2];
    registers.r10 = arguments[3];
    registers.rsp = place;
    /* The kernel rewinds the pc to the syscall, unless a signal handler ends the transfer. */
    registers.rip = injector_address(injector, stub_transferred);
    registers.rax = (uint64_t)RESULT_RESTART_UNLESS_HANDLER;
    ptrace(PTRACE_SETREGS, tid, NULL, &registers);
}

void transfer_resume(pid_t tid, const struct system_call *call)
{
    struct injector injector;
    struct user_regs_struct registers;
    struct transfer_rest rest = {0};
    /* The syscall instruction leaves the pc in rcx. The 32-bit calls have other numbers. */
    if (!injector_init(&injector, tid) && ptrace(PTRACE_GETREGS, tid, NULL, &registers) == 0 &&
        registers.rcx == call->pc && registers.rip == call->pc &&
        transfer_find_rest(tid, call, (int64_t)registers.rax, &rest))
        resume(&injector, tid, &rest, registers);
    VECTOR_DEINIT(&rest.vectors);
    injector_deinit(&injector);
}
