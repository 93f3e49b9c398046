#include "inspector/target/trace/injection.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"

/* Copying the page tables of a terabyte takes about this long. */
#define CALL_TIMEOUT (20 * SECOND)

static const struct injected_call map_stack = {
    SYS_mmap,
    {0, STUB_MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX}};

enum seccomp_verdict injector_check(const struct injector *injector, pid_t tid,
                                    const struct injected_call *call)
{
    struct injected_call calls[3 + STUB_MAX_LAST_CALLS] = {
        *call, {SYS_rt_sigprocmask, {SIG_BLOCK, MIN_PAGE_BYTES, MIN_PAGE_BYTES, sizeof(uint64_t)}}};
    size_t count = 2 + stub_list_last_calls(tid, calls + 2);
    if (call->number == SYS_clone)
        calls[count++] = (struct injected_call){.number = SYS_exit};
    return injector_check_calls(injector, tid, calls, count);
}

enum seccomp_verdict injector_check_function(const struct injector *injector, pid_t tid)
{
    const struct injected_call unmap = {SYS_munmap, {MIN_PAGE_BYTES, STUB_MAPPING_BYTES}};
    enum seccomp_verdict verdict = injector_check(injector, tid, &map_stack);
    return verdict == SECCOMP_ALLOWS ? injector_check_calls(injector, tid, &unmap, 1) : verdict;
}

static struct user_regs_struct registers_for_call(const struct injection *injection,
                                                  const uint8_t *entry,
                                                  const struct injected_call *call)
{
    struct user_regs_struct registers = injection->state->saved;
    stub_set_call(&registers, injector_address(injection->injector, entry),
                  injection->state->frame.address, call);
    return registers;
}

static bool set_registers(const struct injection *injection, const struct user_regs_struct *to)
{
    return registers_set_general(injection->tracee->watch.tid, to);
}

/* From a signal or interrupt stop, the kernel then continues as if from the original stop. */
static void put_back(struct injection *injection)
{
    struct borrowed_state *state = injection->state;
    state->is_controlled = false;
    if ((state->is_back = set_registers(injection, &state->saved)))
        injector_write(injection->injector, state->frame.address, state->overwritten,
                       state->frame.size);
}

/* Runs the thread to its next system call entry or exit. A signal that cannot be blocked is passed
 * on. If that signal stops the process, the thread is left to restore itself. */
static bool follow(struct injection *injection, uint64_t timeout, struct user_regs_struct *now)
{
    enum { CLONE_STOP = PTRACE_EVENT_CLONE << 8 | SIGTRAP };
    const struct tracee *tracee = injection->tracee;
    unsigned long child;
    for (int stop; (stop = tracee_run(injection->tracee, PTRACE_SYSCALL, timeout, now));) {
        if (stop == TRACEE_SYSCALL_STOP)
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
        if (stub_pc(now) == pc)
            return true;
    return false;
}

bool injection_follow_to(struct injection *injection, const uint8_t *label)
{
    struct user_regs_struct registers;
    return follow_to(injection, injector_address(injection->injector, label),
                     injection->state->patience, &registers);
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
    struct stub_frame *frame = &state->frame;
    if (!tracee_learn_restart(tracee)) {
        state->is_back = tracee->state == TRACEE_STOPPED;
        return false;
    }
    if (!registers_get_general(tid, &state->saved) ||
        !stub_make_frame(tid, &state->saved, tracee->restart, frame) ||
        !stub_install(&injector->memory, injector->stub, tid))
        return false;
    injection->data = frame->address + STUB_DATA_OFFSET;
    memcpy(frame->bytes + STUB_DATA_OFFSET, &blocked, sizeof blocked);
    struct user_regs_struct registers = registers_for_call(
        injection, stub_system_call,
        &(struct injected_call){
            SYS_rt_sigprocmask,
            {SIG_BLOCK, injection->data, frame->address + frame->mask_offset, sizeof blocked}});
    if (!memory_read(&injector->memory, frame->address, frame->size, state->overwritten) ||
        ptrace(PTRACE_SETOPTIONS, tid, NULL, (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE)) !=
            0 ||
        !injector_write(injector, frame->address, frame->bytes, frame->size) ||
        !set_registers(injection, &registers))
        return false;
    state->is_back = false;
    /* A signal that arrives before the mask is set must interrupt the thread's own call. */
    int stop = tracee_run(injection->tracee, PTRACE_SYSCALL, CALL_TIMEOUT, &registers);
    if (stop && stop != TRACEE_SYSCALL_STOP)
        put_back(injection);
    return state->is_controlled =
               stop == TRACEE_SYSCALL_STOP && follow(injection, CALL_TIMEOUT, &registers);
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
    uint64_t after = stub_pc(&registers) + ((uintptr_t)stub_leave - (uintptr_t)stub_system_call);
    if (!injection->state->is_controlled || !set_registers(injection, &registers) ||
        !follow_to(injection, after, CALL_TIMEOUT, &registers) ||
        !follow(injection, CALL_TIMEOUT, &registers))
        return false;
    *result = stub_result(&registers);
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
    stub_set_function(&registers, function);
    injection->state->patience = function->patience;
    return injection->state->is_controlled && set_registers(injection, &registers);
}

bool injection_end(struct injection *injection)
{
    AUTO_FREE struct borrowed_state *state = injection->state;
    struct user_regs_struct registers;
    if (state->is_controlled && injection_reach_end(injection) &&
        tracee_run(injection->tracee, PTRACE_CONT, CALL_TIMEOUT, &registers) >> 8 ==
            PTRACE_EVENT_STOP)
        put_back(injection);
    /* A thread that is not back has the stub's registers, which must not be changed. */
    injection->tracee->is_shortened &= state->is_back;
    injection->state = NULL;
    return state->is_back;
}
