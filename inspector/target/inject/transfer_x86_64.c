#include "base/registers_x86_64.h"
#include "inspector/target/inject/transfer.h"
#include "inspector/target/registers.h"

void transfer_finish(const struct injector *injector, pid_t tid, const struct transfer_rest *rest,
                     struct user_regs_struct registers)
{
    /* The stub pops these off the stack, in this order. */
    const uint64_t frame[] = {rest->done,    registers.rdi,    registers.rsi, registers.rdx,
                              registers.r10, registers.eflags, registers.rip, registers.rsp};
    size_t size = sizeof frame + transfer_parts_bytes(rest);
    uint64_t place = registers.rsp - RED_ZONE_BYTES - size;
    struct injected_call call;
    /* The syscall instruction leaves the pc in rcx. The 32-bit calls have other numbers. */
    if (registers.rcx != registers.rip || !injector_has_room(injector, tid, size) ||
        !stub_install(&injector->memory, injector->stub, tid) ||
        !injector_write(injector, place, frame, sizeof frame) ||
        !transfer_write_parts(injector, rest, place + sizeof frame, &call))
        return;
    stub_set_call(&registers, injector_address(injector, stub_transferred), place, &call);
    /* The kernel rewinds the pc to the syscall, unless a signal handler ends the transfer. */
    registers.orig_rax = call.number;
    registers.rax = (uint64_t)RESULT_RESTART_UNLESS_HANDLER;
    registers_set_general(tid, &registers);
}
