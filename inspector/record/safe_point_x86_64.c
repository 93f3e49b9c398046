#include "inspector/record/safe_point.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "inspector/target/registers.h"

/* The loader and the recorder's start need a few tens of KiB. */
#define LEAST_STACK (96 * KIB)

/* A call on a socket returns EINTR if the socket has a timeout, which nothing here can tell. */
enum { UNHARMED, RUNNING, STARTED_OVER, ON_SOCKET, INTERRUPTED };

/* libc makes none of these calls while it holds a lock that dlopen needs. */
static int rank_call(uint64_t number, const uint64_t arguments[4])
{
    switch (number) {
    case SYS_futex:
        /* This is how libc waits for its own locks, an arena's among them. */
        if ((arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT && (uint32_t)arguments[2] == 2)
            return -1;
        return (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT && arguments[3] ? STARTED_OVER
                                                                             : UNHARMED;
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept:
    case SYS_accept4:
        return ON_SOCKET;
    case SYS_pause:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_rt_sigsuspend:
    case SYS_select:
    case SYS_pselect6:
    case SYS_ppoll:
        return UNHARMED;
    case SYS_restart_syscall: /* an earlier stop has interrupted one of the timed ones */
    case SYS_poll:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return STARTED_OVER;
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
        return INTERRUPTED;
    default:
        return -1;
    }
}

int safe_point_rank(pid_t tid)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/syscall", tid);
    uint64_t words[5];
    if (!text)
        return -1;
    if (starts_with(text, "running") || starts_with(text, "-1"))
        return RUNNING;
    char *next = text;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        words[i] = strtoull(next, &next, 0);
    int rank = rank_call(words[0], words + 1);
    AUTO_FREE char *file =
        rank == ON_SOCKET ? file_read_link("/proc/%d/fd/%d", tid, (int)words[1]) : NULL;
    return file && !starts_with(file, "socket:") ? UNHARMED : rank;
}

static bool is_waiting(const struct user_regs_struct *registers)
{
    enum { FIRST_RESTART_CODE = 512, LAST_RESTART_CODE = 516 };
    uint64_t error = -registers->rax;
    return (error == EINTR || (error >= FIRST_RESTART_CODE && error <= LAST_RESTART_CODE)) &&
           rank_call(registers->orig_rax, (uint64_t[]){registers->rdi, registers->rsi,
                                                       registers->rdx, registers->r10}) >= 0;
}

static bool is_libc(const struct frame *frame)
{
    return frame->module && (module_is_libc_name(frame->module->name) ||
                             starts_with(frame->module->name, "libpthread"));
}

static bool may_hold_lock(const struct frame *frame, const struct allocator *allocator)
{
    const struct module *module = frame->module;
    return frame->is_signal || is_libc(frame) ||
           (module && (starts_with(module->name, "ld-") || starts_with(module->name, "libdl") ||
                       strstr(module->name, "libwhymem") ||
                       (module == allocator->module && !module->is_executable)));
}

static bool is_safe(const struct stack *stack, const struct allocator *allocator, bool waits)
{
    const struct frame *first = stack->frames.items, *end = first + stack->frames.count;
    /* libc's start has two frames at least. A coroutine's has one, and its stack may be small. */
    if (stack->cut || stack->frames.count < 2 || !is_libc(end - 2))
        return false;
    for (end--; end > first && is_libc(end - 1);)
        end--;
    while (waits && first < end && is_libc(first) && !first->is_signal)
        first++;
    /* Where malloc is in the program, nothing tells its code from the rest. */
    if (!waits && (first == end || (allocator->module && allocator->module->is_executable)))
        return false;
    for (const struct frame *frame = first; frame < end; frame++)
        if (may_hold_lock(frame, allocator) || (!waits && frame == first && !frame->module))
            return false;
    return true;
}

bool safe_point_check(const struct snapshot *preview, const struct allocator *allocator,
                      struct unwinder *unwinder, pid_t tid)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) != 0)
        return false;
    const struct mapping *mapping = RANGE_FIND(&preview->mappings, registers.rsp);
    if (!mapping || (registers.rsp - mapping->range.start < LEAST_STACK &&
                     strcmp(mapping->path, "[stack]") != 0))
        return false;
    struct thread thread = {0};
    struct stack stack = {0};
    registers_take_general(&thread, &registers);
    live_forget(preview->live, NULL);
    unwinder_walk(unwinder, &thread.registers, 0, &stack);
    bool safe = is_safe(&stack, allocator, is_waiting(&registers));
    VECTOR_DEINIT(&stack.frames);
    VECTOR_DEINIT(&thread.other_words);
    return safe;
}
