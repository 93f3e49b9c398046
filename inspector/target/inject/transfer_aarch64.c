#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "inspector/target/inject/injector.h"
#include "inspector/target/inject/stub_aarch64.h"
#include "inspector/target/inject/transfer.h"
#include "inspector/target/registers.h"

/* Where the thread continues after its second call, or NULL if it could not return from there. */
static const uint8_t *choose_return(const struct injector *injector, pid_t tid, uint64_t pc)
{
    /* The C library's wrappers keep nothing in x16 and x17, but inline assembly may. */
    if (range_contains(mapping_list_libc_code(&injector->mappings), pc))
        return stub_transferred_to_libc;
    return injector_check_calls(injector, tid, &(struct injected_call){.number = SYS_rt_sigreturn},
                                1) == SECCOMP_ALLOWS
               ? stub_transferred
               : NULL;
}

/* The kernel has already decided not to restart the call, so it would not end it for a handler. */
static bool awaits_handler(pid_t tid)
{
    struct proc_status status;
    siginfo_t stop;
    return !proc_read_status(tid, &status) || ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) != 0 ||
           (stop.si_code >> 8 != PTRACE_EVENT_STOP && proc_catches(&status, stop.si_signo)) ||
           (status.due_signals & status.caught_signals);
}

void transfer_finish(const struct injector *injector, pid_t tid, const struct transfer_rest *rest,
                     struct user_regs_struct registers)
{
    struct stub_frame frame;
    const uint8_t *after = choose_return(injector, tid, registers.pc);
    if (!after || !stub_make_frame(tid, &registers, 0, &frame) ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof(uint64_t), frame.bytes + frame.mask_offset) != 0)
        return;
    memcpy(frame.bytes + STUB_DONE_OFFSET, &rest->done, sizeof rest->done);
    uint64_t parts = align_down(registers.sp - STUB_SPARED_BYTES - transfer_parts_bytes(rest), 16);
    frame.address = parts - frame.size;
    struct injected_call call;
    if (!injector_has_room(injector, tid, registers.sp - frame.address) ||
        !stub_install(&injector->memory, injector->stub, tid) ||
        !injector_write(injector, frame.address, frame.bytes, frame.size) ||
        !transfer_write_parts(injector, rest, parts, &call) || awaits_handler(tid))
        return;
    stub_set_call(&registers, injector_address(injector, after) - STUB_INSTRUCTION_BYTES,
                  frame.address, &call);
    registers_set_general(tid, &registers);
}
