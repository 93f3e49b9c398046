#include "inspector/record/safe_point.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include "inspector/target/registers.h"

/* libc makes none of these calls while it holds a lock that dlopen needs. */
static bool is_safe_wait(const struct system_call *call)
{
    switch (call->number) {
    case SYS_futex:
        /* libc waits for its own locks, including an arena's, with FUTEX_WAIT on the value 2. */
        return (call->arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT ||
               (uint32_t)call->arguments[2] != 2;
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_pause:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_rt_sigsuspend:
    case SYS_select:
    case SYS_pselect6:
    case SYS_ppoll:
    case SYS_restart_syscall: /* an earlier stop has interrupted a timed call */
    case SYS_poll:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_msgrcv:
    case SYS_mq_timedreceive:
    case SYS_io_getevents:
    case SYS_io_uring_enter:
        return true;
    default:
        return false;
    }
}

enum safe_point_rank safe_point_rank(const struct thread_watch *watch)
{
    if (!watch->is_blocked || watch->call.number < 0)
        return SAFE_POINT_RUNNING;
    if (!is_safe_wait(&watch->call))
        return SAFE_POINT_UNFIT;
    if (watch->class.kind != CALL_REPEATABLE)
        return SAFE_POINT_TIMED;
    return watch->tid == watch->pid ? SAFE_POINT_FIRST_THREAD : SAFE_POINT_WAITING;
}

static bool is_libc(const struct frame *frame)
{
    return frame->module && (module_is_libc_name(frame->module->name) ||
                             starts_with(frame->module->name, "libpthread"));
}

static bool may_hold_lock(const struct frame *frame, const struct malloc_provider *provider)
{
    const struct module *module = frame->module;
    return frame->is_signal || is_libc(frame) ||
           (module && (starts_with(module->name, "ld-") || starts_with(module->name, "libdl") ||
                       strstr(module->name, "libwhymem") ||
                       (module == provider->module && !module->is_executable)));
}

static bool is_safe(const struct stack *stack, const struct malloc_provider *provider, bool waits)
{
    const struct frame *first = stack->frames.items, *end = first + stack->frames.count;
    /* A normal stack starts with two or more libc frames. A coroutine's has one, and may be
     * small. */
    if (stack->cut || stack->frames.count < 2 || !is_libc(end - 2))
        return false;
    for (end--; end > first && is_libc(end - 1);)
        end--;
    while (waits && first < end && is_libc(first) && !first->is_signal)
        first++;
    /* If malloc is part of the executable, its code cannot be told from the program's code. */
    if (!waits && (first == end || (provider->module && provider->module->is_executable)))
        return false;
    for (const struct frame *frame = first; frame < end; frame++)
        if (may_hold_lock(frame, provider) || (!waits && frame == first && !frame->module))
            return false;
    return true;
}

bool safe_point_check(const struct snapshot *preview, const struct malloc_provider *provider,
                      struct unwinder *unwinder, const struct tracee *tracee)
{
    struct thread thread = {.tid = tracee->watch.tid};
    struct stack stack = {0};
    registers_fetch(&thread);
    live_forget(preview->live, NULL);
    unwinder_walk(unwinder, &thread.registers, 0, &stack);
    bool safe = is_safe(&stack, provider, tracee->is_waiting && is_safe_wait(&tracee->watch.call));
    VECTOR_DEINIT(&stack.frames);
    VECTOR_DEINIT(&thread.other_words);
    return safe;
}
