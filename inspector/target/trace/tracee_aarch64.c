/*
 * On arm64 the kernel decides how a call goes on before the thread stops. For a call that it will
 * restart, it moves the pc back and restores x0. Any other call has its result in x0. Either way,
 * the registers no longer say that there was a call, and a tracer cannot change the decision.
 *
 * So to repair a call, the thread makes it again with a stop pending. The call returns at once, and
 * the tracer changes its result before the kernel looks at it.
 */
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/clock.h"
#include "base/registers_aarch64.h"
#include "inspector/target/inject/stub_aarch64.h"
#include "inspector/target/inject/transfer.h"
#include "inspector/target/trace/tracee.h"

#define PATIENCE (2 * SECOND)

static bool set_call_number(pid_t tid, int64_t number)
{
    return registers_set_set(tid, NT_ARM_SYSTEM_CALL, &(int){(int)number}, sizeof(int));
}

/* From Linux 5.3 on, ptrace gives the arguments of any stop that looks like a seccomp stop. */
static bool read_first_by_ptrace(pid_t tid, uint64_t *out)
{
    enum { GET_SYSCALL_INFO = 0x420e, FIRST_ARGUMENT = 4 };
    const siginfo_t disguise = {.si_signo = SIGTRAP,
                                .si_code = PTRACE_EVENT_SECCOMP << 8 | SIGTRAP};
    siginfo_t stop;
    uint64_t words[FIRST_ARGUMENT + 1] = {0};
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) != 0 ||
        ptrace(PTRACE_SETSIGINFO, tid, NULL, &disguise) != 0)
        return false;
    long size = ptrace((enum __ptrace_request)GET_SYSCALL_INFO, tid, sizeof words, words);
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &stop);
    *out = words[FIRST_ARGUMENT];
    return size >= (long)sizeof words;
}

/* /proc shows them while a call's number is set. Newer kernels overwrite their copy of x0 then. */
static bool read_first_from_proc(const struct thread_watch *watch, int64_t number, uint64_t *out)
{
    struct system_call shown = {0};
    bool is_read = set_call_number(watch->tid, number) && thread_watch_read(watch, &shown);
    set_call_number(watch->tid, -1);
    *out = shown.arguments[0];
    return is_read;
}

/* The result has replaced the first argument in x0, but the kernel has kept a copy. */
static bool recover_first_argument(const struct thread_watch *watch, struct system_call *call)
{
    uint64_t result = call->arguments[0];
    return read_first_by_ptrace(watch->tid, &call->arguments[0]) ||
           (read_first_from_proc(watch, call->number, &call->arguments[0]) &&
            call->arguments[0] != result);
}

/*
 * A thread that has just returned from a signal handler can look like one whose call the stop has
 * ended. Its call must stay ended, and the kernel's copy of x0 is the handler's.
 */
static bool may_come_from_handler(pid_t tid, const struct user_regs_struct *registers)
{
    /* The kernel puts these two at the top of a signal frame. */
    uint64_t top = align_down(registers->sp - 16, 16);
    if ((uint64_t)ptrace(PTRACE_PEEKDATA, tid, top, NULL) == registers->regs[REGISTER_FP] &&
        (uint64_t)ptrace(PTRACE_PEEKDATA, tid, top + 8, NULL) == registers->regs[REGISTER_LR])
        return true;
    /* Go and profilers handle these on another stack, so often that they expect calls to end. */
    struct proc_status status;
    return !proc_read_status(tid, &status) || proc_catches(&status, SIGURG) ||
           proc_catches(&status, SIGPROF);
}

/* Whether the kernel continues this call through restart_syscall. */
static bool has_deadline_in_kernel(const struct system_call *call)
{
    int command = (int)call->arguments[1] & FUTEX_CMD_MASK;
    return call->number == SYS_nanosleep ||
           (call->number == SYS_clock_nanosleep && !(call->arguments[1] & TIMER_ABSTIME)) ||
           (call->number == SYS_futex && call->arguments[3] &&
            (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET));
}

void tracee_read_call(const struct tracee *tracee, struct system_call *out, int64_t *result)
{
    const struct thread_watch *watch = &tracee->watch;
    struct user_regs_struct registers;
    if (!registers_get_general(watch->tid, &registers))
        return;
    uint64_t code = (uint64_t)ptrace(PTRACE_PEEKTEXT, watch->tid, registers.pc - 4, NULL);
    struct system_call call = {(int)registers.regs[8], .sp = registers.sp, .pc = registers.pc};
    memcpy(call.arguments, registers.regs, sizeof call.arguments);
    out->pc = registers.pc;
    *result = stub_result(&registers);
    if (code >> 32 == INSTRUCTION_SVC) {
        /* A thread that is about to make a call looks the same, and is treated the same. */
        call.pc += STUB_INSTRUCTION_BYTES;
        *result = has_deadline_in_kernel(&call) ? RESULT_RESTART_BY_KERNEL : RESULT_RESTART;
        *out = call;
    } else if ((uint32_t)code == INSTRUCTION_SVC &&
               (*result == -EINTR || transfer_is_short(watch->tid, &call, *result)) &&
               recover_first_argument(watch, &call) &&
               (memcmp(&call, &watch->call, sizeof call) == 0 ||
                !may_come_from_handler(watch->tid, &registers))) {
        *out = call;
    }
}

/* Puts the thread right after its call, with RESULT in x0; or before the call, without one. */
static void place_at_call(const struct thread_watch *watch, const int64_t *result)
{
    struct user_regs_struct registers;
    if (!registers_get_general(watch->tid, &registers))
        return;
    registers.pc = watch->call.pc - (result ? 0 : STUB_INSTRUCTION_BYTES);
    registers.regs[0] = result ? (uint64_t)*result : watch->call.arguments[0];
    registers.regs[8] = (uint64_t)watch->call.number;
    registers_set_general(watch->tid, &registers);
}

void tracee_undo_call(const struct tracee *tracee)
{
    place_at_call(&tracee->watch, NULL);
}

static bool is_stopped_for_handler(const struct tracee *tracee)
{
    struct proc_status status;
    return tracee->signal && proc_read_status(tracee->watch.tid, &status) &&
           proc_catches(&status, tracee->signal);
}

/* Runs the thread into its call. Signals without a handler are passed on. */
static bool enter_call(struct tracee *tracee, struct user_regs_struct *registers)
{
    while (!is_stopped_for_handler(tracee)) {
        int stop = tracee_run(tracee, PTRACE_SYSCALL, PATIENCE, registers);
        if (stop == TRACEE_SYSCALL_STOP)
            return true;
        if (!stop || (!tracee->signal && !tracee->may_go_on))
            break;
    }
    return false;
}

/* Takes the thread from the entry of its call to an ordinary stop, and learns how the call ends. */
static void interrupt_call(struct tracee *tracee, struct user_regs_struct *registers)
{
    const struct thread_watch *watch = &tracee->watch;
    if (!watch->class.is_kept_by_kernel && (int)registers->regs[8] != watch->call.number) {
        /* The kernel has chosen restart_syscall. A seccomp filter only sees the call after this. */
        registers->regs[8] = (uint64_t)watch->call.number;
        set_call_number(watch->tid, watch->call.number);
        registers_set_general(watch->tid, registers);
    }
    ptrace(PTRACE_INTERRUPT, watch->tid, NULL, NULL);
    if (tracee_run(tracee, PTRACE_SYSCALL, PATIENCE, registers) != TRACEE_SYSCALL_STOP)
        return;
    int64_t result = stub_result(registers);
    ptrace(PTRACE_INTERRUPT, watch->tid, NULL, NULL);
    if (result == -EINTR ||
        (result == RESULT_RESTART_BY_KERNEL && !watch->class.is_kept_by_kernel)) {
        registers->regs[0] = (uint64_t)(result = RESULT_RESTART_UNLESS_HANDLER);
        registers_set_general(watch->tid, registers);
    }
    if (!tracee_run(tracee, PTRACE_CONT, PATIENCE, registers))
        return;
    tracee->restart = result_is_restart(result) ? result : 0;
    tracee->is_waiting = tracee->restart;
    tracee->is_cut_short =
        watch->class.is_resumable && transfer_is_short(watch->tid, &watch->call, result);
}

void tracee_confirm_restart(struct tracee *tracee)
{
    struct user_regs_struct registers;
    if (enter_call(tracee, &registers))
        interrupt_call(tracee, &registers);
    else if (tracee->state == TRACEE_STOPPED && is_stopped_for_handler(tracee))
        place_at_call(&tracee->watch, &(int64_t){-EINTR});
    tracee->is_shortened &= tracee->restart != 0;
}

bool tracee_learn_restart(struct tracee *tracee)
{
    const struct call_class *class = &tracee->watch.class;
    struct user_regs_struct registers;
    if (!tracee->is_waiting || tracee->restart || class->is_resumable ||
        (class->kind != CALL_REPEATABLE && class->kind != CALL_TIMED) ||
        !registers_get_general(tracee->watch.tid, &registers) ||
        registers.pc == tracee->watch.call.pc)
        return true;
    if (tracee_run(tracee, PTRACE_SYSCALL, PATIENCE, &registers) != TRACEE_SYSCALL_STOP)
        return false;
    interrupt_call(tracee, &registers);
    return tracee->state == TRACEE_STOPPED && tracee->may_go_on;
}

/* Makes the stub's call with a stop pending. Returns the bytes that it has moved instead of
 * waiting. */
static int64_t try_rest(struct tracee *tracee, const struct user_regs_struct *short_return)
{
    struct user_regs_struct registers;
    if (!registers_get_general(tracee->watch.tid, &registers) || registers.pc == short_return->pc)
        return 0;
    uint64_t after_call = registers.pc + STUB_INSTRUCTION_BYTES;
    if (!enter_call(tracee, &registers)) {
        if (tracee->state == TRACEE_STOPPED && is_stopped_for_handler(tracee))
            registers_set_general(tracee->watch.tid, short_return);
        return 0;
    }
    interrupt_call(tracee, &registers);
    return tracee->state == TRACEE_STOPPED && registers.pc == after_call ? stub_result(&registers)
                                                                         : 0;
}

/*
 * A handler that runs before the stub's call would not end the transfer. It does once the kernel is
 * about to restart that call. A transfer that keeps moving is not held back for long.
 */
void tracee_resume_transfer(struct tracee *tracee)
{
    enum { MAX_TRIES = 4 };
    pid_t tid = tracee->watch.tid;
    struct user_regs_struct short_return;
    if (!registers_get_general(tid, &short_return))
        return;
    transfer_resume(tid, &tracee->watch.call);
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        int64_t moved = try_rest(tracee, &short_return);
        if (moved <= 0)
            return;
        short_return.regs[0] += (uint64_t)moved;
        registers_set_general(tid, &short_return);
        transfer_resume(tid, &tracee->watch.call);
    }
}

void tracee_set_argument(pid_t tid, unsigned index, uint64_t value)
{
    struct user_regs_struct registers;
    if (!registers_get_general(tid, &registers))
        return;
    registers.regs[index] = value;
    registers_set_general(tid, &registers);
}
