#include "inspector/record/safe_point.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include "inspector/target/registers.h"
#include "symbols/demangle.h"
#include "symbols/symbols.h"

/* libc makes none of these calls while it holds a lock that dlopen needs. */
static bool is_safe_wait(const struct malloc_provider *provider, const struct system_call *call)
{
    switch (call->number) {
    case SYS_futex:
        /* glibc waits for its own locks, including an arena's, with FUTEX_WAIT on the value 2. With
         * musl, only the stack tells. */
        return provider->has_musl || (call->arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT ||
               (uint32_t)call->arguments[2] != 2;
#ifdef SYS_poll /* Newer processors have only the successors of these calls. */
    case SYS_pause:
    case SYS_select:
    case SYS_poll:
    case SYS_epoll_wait:
#endif
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_rt_sigsuspend:
    case SYS_pselect6:
    case SYS_ppoll:
    case SYS_restart_syscall: /* an earlier stop has interrupted a timed call */
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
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

enum safe_point_rank safe_point_rank(const struct malloc_provider *provider,
                                     const struct thread_watch *watch)
{
    if (!watch->is_blocked || watch->call.number < 0)
        return SAFE_POINT_RUNNING;
    if (!is_safe_wait(provider, &watch->call))
        return SAFE_POINT_UNFIT;
    if (watch->class.kind != CALL_REPEATABLE)
        return SAFE_POINT_TIMED;
    return watch->tid == watch->pid ? SAFE_POINT_FIRST_THREAD : SAFE_POINT_WAITING;
}

static bool is_libc(const struct frame *frame)
{
    return frame->module && (module_is_libc_name(frame->module->name) ||
                             starts_with(frame->module->name, "libpthread") ||
                             starts_with(frame->module->name, "ld-musl") ||
                             starts_with(frame->module->name, "libc.musl"));
}

static bool may_hold_lock(const struct frame *frame, const struct malloc_provider *provider)
{
    const struct module *module = frame->module;
    return frame->is_signal || is_libc(frame) ||
           (module && (starts_with(module->name, "ld-") || starts_with(module->name, "libdl") ||
                       strstr(module->name, "libwhymem") ||
                       (module == provider->module && !module->is_executable)));
}

static const struct symbol *function_of(const struct frame *frame)
{
    return symbols_at(frame->module, frame_instruction(frame));
}

/* musl waits for its own locks as it does for the program's. ENTRY is what the program called. */
static bool is_programs_own_wait(const struct frame *entry)
{
    static const char *const names[] = {"pthread_cond_",
                                        "pthread_mutex_",
                                        "pthread_barrier_wait",
                                        "pthread_join",
                                        "pthread_timedjoin_np",
                                        "sem_",
                                        "cnd_",
                                        "mtx_",
                                        "thrd_join",
                                        "syscall"};
    const struct symbol *function = function_of(entry);
    for (size_t i = 0; function && i < ARRAY_SIZE(names); i++)
        if (starts_with(function->name + strspn(function->name, "_"), names[i]))
            return true;
    return false;
}

/* An allocator waits for a lock, or for its next background task, in one of these calls. */
static bool may_be_allocators_wait(const struct system_call *call)
{
    return call->number == SYS_futex || call->number == SYS_nanosleep ||
           call->number == SYS_clock_nanosleep || call->number == SYS_restart_syscall;
}

/* WAIT is the thread's system call, or NULL if it is running. */
static bool may_be_in_allocator(const struct frame *frame, const struct trimmer *trimmer,
                                const struct system_call *wait)
{
    if (frame->module != trimmer->module)
        return false;
    /* An allocator that is linked in may also be inlined. Its waits never are. */
    if (!trimmer->is_linked_in || !wait)
        return true;
    const struct symbol *function = function_of(frame);
    if (!function)
        return may_be_allocators_wait(wait);
    const struct allocator_trim *trim = &trimmer->allocator->trim;
    AUTO_FREE char *name = demangle_symbol(function->name);
    bool is_own = *trimmer->prefix && starts_with(name, trimmer->prefix);
    for (size_t i = 0; i < ARRAY_SIZE(trim->own_names) && trim->own_names[i]; i++)
        is_own |= starts_with(name, trim->own_names[i]);
    return is_own;
}

static bool is_safe(const struct stack *stack, const struct malloc_provider *provider,
                    const struct trimmer *trimmer, const struct system_call *wait)
{
    const struct frame *first = stack->frames.items, *end = first + stack->frames.count;
    bool is_static = trimmer && trimmer->is_static;
    /* A normal stack starts with two or more libc frames. A coroutine's has one, and may be
     * small. */
    if (stack->cut || stack->frames.count < 2 || (!is_static && !is_libc(end - 2)))
        return false;
    for (end--; end > first && is_libc(end - 1);)
        end--;
    while (wait && first < end && is_libc(first) && !first->is_signal)
        first++;
    if (provider->has_musl && wait && wait->number == SYS_futex && first > stack->frames.items &&
        !is_programs_own_wait(first - 1))
        return false;
    /* If malloc is part of the executable, its code cannot be told from the program's code. */
    if (!wait && (first == end || (provider->module && provider->module->is_executable)))
        return false;
    for (const struct frame *frame = first; frame < end; frame++)
        if (may_hold_lock(frame, provider) || (!wait && frame == first && !frame->module) ||
            (trimmer && may_be_in_allocator(frame, trimmer, wait)))
            return false;
    return true;
}

bool safe_point_check(const struct snapshot *preview, const struct malloc_provider *provider,
                      const struct trimmer *trimmer, struct unwinder *unwinder,
                      const struct tracee *tracee)
{
    struct thread thread = {.tid = tracee->watch.tid};
    struct stack stack = {0};
    registers_fetch(&thread);
    live_forget(preview->live, NULL);
    unwinder_walk(unwinder, &thread.registers, 0, &stack);
    bool waits = tracee->is_waiting && is_safe_wait(provider, &tracee->watch.call);
    bool safe = is_safe(&stack, provider, trimmer, waits ? &tracee->watch.call : NULL);
    VECTOR_DEINIT(&stack.frames);
    VECTOR_DEINIT(&thread.other_words);
    return safe;
}
