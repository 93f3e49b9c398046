#include "inspector/target/trace/injection.h"

#include <linux/audit.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "base/clock.h"
#include "base/registers_x86_64.h"

/* Copying the page tables of a terabyte takes about this long. */
#define CALL_TIMEOUT (20 * SECOND)

enum { SYSCALL_STOP = SIGTRAP | 0x80, SYSCALL_BYTES = 2 };

static const struct injected_call map_stack = {
    SYS_mmap,
    {0, STUB_MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX}};

struct borrowed_state {
    struct user_regs_struct saved;
    uint64_t frame, patience;
    struct stub_frame overwritten;
    bool is_controlled; /* the thread is stopped in the stub, under the tracer's control */
    bool is_back;
};

static uint64_t place_frame(const struct user_regs_struct *registers)
{
    return registers->rsp - RED_ZONE_BYTES - sizeof(struct stub_frame);
}

static enum seccomp_verdict check_calls(const struct injector *injector, pid_t tid,
                                        const struct injected_call *calls, size_t count)
{
    enum seccomp_verdict verdict = SECCOMP_ALLOWS;
    for (size_t i = 0; i < count && verdict == SECCOMP_ALLOWS; i++) {
        struct seccomp_data data = {
            (int)calls[i].number, AUDIT_ARCH_X86_64, injector_address(injector, stub_leave), {0}};
        memcpy(data.args, calls[i].arguments, sizeof data.args);
        verdict = seccomp_check(tid, &data);
    }
    return verdict;
}

enum seccomp_verdict injector_check(const struct injector *injector, pid_t tid,
                                    const struct injected_call *call)
{
    const struct injected_call calls[] = {
        *call,
        {SYS_rt_sigprocmask, {SIG_BLOCK, MIN_PAGE_BYTES, MIN_PAGE_BYTES, sizeof(uint64_t)}},
        {SYS_rt_sigprocmask, {SIG_SETMASK, MIN_PAGE_BYTES, 0, sizeof(uint64_t)}},
        {.number = SYS_exit}};
    return check_calls(injector, tid, calls, ARRAY_SIZE(calls) - (call->number != SYS_clone));
}

enum seccomp_verdict injector_check_function(const struct injector *injector, pid_t tid)
{
    const struct injected_call unmap = {SYS_munmap, {MIN_PAGE_BYTES, STUB_MAPPING_BYTES}};
    enum seccomp_verdict verdict = injector_check(injector, tid, &map_stack);
    return verdict == SECCOMP_ALLOWS ? check_calls(injector, tid, &unmap, 1) : verdict;
}

/* If the tracer dies, nothing restarts the thread's own call, so the frame repeats that call. */
static struct stub_frame make_frame(struct user_regs_struct from)
{
    if ((int64_t)from.orig_rax >= 0 && result_is_restart((int64_t)from.rax)) {
        from.rax =
            (int64_t)from.rax == RESULT_RESTART_BY_KERNEL ? SYS_restart_syscall : from.orig_rax;
        from.rip -= SYSCALL_BYTES;
    }
    return (struct stub_frame){.registers = {from.rax, from.rbx, from.rcx, from.rdx, from.rsi,
                                             from.rdi, from.rbp, from.r8, from.r9, from.r10,
                                             from.r11, from.r12, from.r13, from.r14, from.r15},
                               from.eflags,
                               from.rip};
}

static struct user_regs_struct registers_for_call(const struct injection *injection,
                                                  const uint8_t *entry,
                                                  const struct injected_call *call)
{
    struct user_regs_struct registers = injection->state->saved;
    /* With no call in progress, the kernel does not rewind the new pc. */
    registers.orig_rax = UINT64_MAX;
    registers.rip = injector_address(injection->injector, entry);
    registers.rsp = injection->state->frame;
    registers.rax = call->number;
    registers.rdi = call->arguments[0];
    registers.rsi = call->arguments[1];
    registers.rdx = call->arguments[2];
    registers.r10 = call->arguments[3];
    registers.r8 = call->arguments[4];
    registers.r9 = call->arguments[5];
    return registers;
}

static bool set_registers(const struct injection *injection, const struct user_regs_struct *to)
{
    return ptrace(PTRACE_SETREGS, injection->tracee->watch.tid, NULL, to) == 0;
}

/* Runs the thread to its next stop. Returns the si_code, -1 for a signal, or 0 if it did not
 * stop. */
static int next_stop(struct injection *injection, enum __ptrace_request request, uint64_t timeout,
                     struct user_regs_struct *registers)
{
    struct tracee *tracee = injection->tracee;
    siginfo_t stop;
    if (ptrace(request, tracee->watch.tid, NULL, (long)tracee->signal) != 0)
        return 0;
    tracee->state = TRACEE_STOPPING;
    if (!tracee_await(tracee->watch.tid, timeout, &stop))
        return 0;
    tracee_note_stop(tracee, &stop);
    if (ptrace(PTRACE_GETREGS, tracee->watch.tid, NULL, registers) != 0)
        return 0;
    return tracee->signal ? -1 : stop.si_code;
}

/* From a signal or interrupt stop, the kernel then continues as if from the original stop. */
static void put_back(struct injection *injection)
{
    struct borrowed_state *state = injection->state;
    state->is_controlled = false;
    if ((state->is_back = set_registers(injection, &state->saved)))
        injector_write(injection->injector, state->frame, &state->overwritten,
                       sizeof(struct stub_frame));
}

/* Runs the thread to its next system call entry or exit. A signal that cannot be blocked is passed
 * on. If that signal stops the process, the thread is left to restore itself. */
static bool follow(struct injection *injection, uint64_t timeout, struct user_regs_struct *now)
{
    enum { CLONE_STOP = PTRACE_EVENT_CLONE << 8 | SIGTRAP };
    const struct tracee *tracee = injection->tracee;
    unsigned long child;
    for (int stop; (stop = next_stop(injection, PTRACE_SYSCALL, timeout, now));) {
        if (stop == SYSCALL_STOP)
            return true;
        if (stop == CLONE_STOP && ptrace(PTRACE_GETEVENTMSG, tracee->watch.tid, NULL, &child) == 0)
            injection->child = (pid_t)child;
        else if (!tracee->signal && !tracee->may_go_on)
            break;
    }
    return injection->state->is_controlled = false;
}

/* Runs the thread to the entry or the exit of the system call that ends at PC. */
static bool follow_to(struct injection *injection, uint64_t pc, uint64_t timeout,
                      struct user_regs_struct *now)
{
    while (follow(injection, timeout, now))
        if (now->rip == pc)
            return true;
    return false;
}

bool injection_begin(struct injection *injection, const struct injector *injector,
                     struct tracee *tracee)
{
    /*
     * Faults must still reach their handlers. setuid in another thread waits until this one has
     * taken a signal of libc's. The signal of pthread_cancel is blocked like any other, so that the
     * thread does not end while the called function holds a lock.
     */
    const int setuid_signal = injector->has_musl ? 34 : 33;
    const uint64_t blocked = ~(UINT64_C(1) << (setuid_signal - 1) | 1U << (SIGSEGV - 1) |
                               1U << (SIGBUS - 1) | 1U << (SIGSYS - 1));
    struct borrowed_state *state = xcalloc(1, sizeof *state);
    pid_t tid = tracee->watch.tid;
    *injection = (struct injection){injector, tracee, .state = state};
    state->is_back = true;
    state->patience = CALL_TIMEOUT;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &state->saved) != 0 ||
        !stub_install(&injector->memory, injector->stub, tid))
        return false;
    state->frame = place_frame(&state->saved);
    injection->data = state->frame + offsetof(struct stub_frame, data);
    struct stub_frame frame = make_frame(state->saved);
    memcpy(frame.data, &blocked, sizeof blocked);
    struct user_regs_struct registers = registers_for_call(
        injection, stub_system_call,
        &(struct injected_call){SYS_rt_sigprocmask,
                                {SIG_BLOCK, injection->data, state->frame, sizeof blocked}});
    if (!memory_read(&injector->memory, state->frame, sizeof frame, &state->overwritten) ||
        ptrace(PTRACE_SETOPTIONS, tid, NULL, (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE)) !=
            0 ||
        !injector_write(injector, state->frame, &frame, sizeof frame) ||
        !set_registers(injection, &registers))
        return false;
    state->is_back = false;
    /* A signal that arrives before the mask is set must interrupt the thread's own call. */
    int stop = next_stop(injection, PTRACE_SYSCALL, CALL_TIMEOUT, &registers);
    if (stop && stop != SYSCALL_STOP)
        put_back(injection);
    return state->is_controlled =
               stop == SYSCALL_STOP && follow(injection, CALL_TIMEOUT, &registers);
}

bool injection_write_data(struct injection *injection, const void *bytes, size_t size)
{
    return injection->state->is_controlled && size <= STUB_DATA_BYTES &&
           injector_write(injection->injector, injection->data, bytes, size);
}

static bool call_at(struct injection *injection, const uint8_t *entry,
                    const struct injected_call *call, int64_t *result)
{
    struct user_regs_struct registers = registers_for_call(injection, entry, call);
    uint64_t after = registers.rip + SYSCALL_BYTES;
    if (!injection->state->is_controlled || !set_registers(injection, &registers) ||
        !follow_to(injection, after, CALL_TIMEOUT, &registers) ||
        !follow(injection, CALL_TIMEOUT, &registers))
        return false;
    *result = (int64_t)registers.rax;
    return true;
}

bool injection_system_call(struct injection *injection, const struct injected_call *call,
                           int64_t *result)
{
    return call_at(injection, call->number == SYS_clone ? stub_clone : stub_system_call, call,
                   result);
}

bool injection_open(struct injection *injection, const struct injected_call *call, int64_t *result)
{
    return call_at(injection, stub_open, call, result);
}

bool injection_call_last(struct injection *injection, const struct injected_function *function)
{
    struct user_regs_struct registers = registers_for_call(injection, stub_function, &map_stack);
    registers.r15 = function->address;
    registers.r12 = function->arguments[0];
    registers.r13 = function->arguments[1];
    registers.r14 = (uint64_t)function->fd;
    registers.rbp = function->errno_function;
    injection->state->patience = function->patience;
    return injection->state->is_controlled && set_registers(injection, &registers);
}

bool injection_end(struct injection *injection)
{
    AUTO_FREE struct borrowed_state *state = injection->state;
    struct user_regs_struct registers;
    /* The thread stops once more after it has unblocked its signals, and before it takes any. */
    if (state->is_controlled &&
        follow_to(injection, injector_address(injection->injector, stub_unblocked), state->patience,
                  &registers) &&
        ptrace(PTRACE_INTERRUPT, injection->tracee->watch.tid, NULL, NULL) == 0 &&
        next_stop(injection, PTRACE_CONT, CALL_TIMEOUT, &registers) >> 8 == PTRACE_EVENT_STOP)
        put_back(injection);
    /* A thread that is not back has the stub's registers, which must not be changed. */
    injection->tracee->is_shortened &= state->is_back;
    injection->state = NULL;
    return state->is_back;
}
