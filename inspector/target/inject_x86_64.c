#include "inspector/target/inject.h"

#include <cpuid.h>
#include <elf.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "base/clock.h"
#include "inspector/target/proc.h"
#include "unwind/instruction_x86_64.h"

/* Copying the page tables of a terabyte takes about this long. */
#define CALL_PATIENCE (20 * SECOND)

static const uint8_t syscall_code[] = {0x0f, 0x05, 0xc3};
static const uint8_t sigreturn_code[] = {0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05};

enum {
    DATA_CAPACITY = 128,
    XSAVE_CAPACITY = 12 << 10,
    XSAVE_SOFTWARE = 464,
    XSAVE_HEADER = 512,
    XSAVE_FIRST_EXTENSION = 576
};

/* What `ret` pops, and then the kernel's struct ucontext, with which glibc's begins. */
struct signal_frame {
    uint64_t return_address;
    uint64_t flags, link;
    stack_t alternate_stack;
    mcontext_t machine;
    uint64_t mask;
};

/* All that is written below the thread's red zone. */
struct frames {
    uint64_t alignment; /* a function's own frames lie below the first signal frame */
    struct signal_frame first, own, child;
    uint8_t data[DATA_CAPACITY];
    _Alignas(64) uint8_t xsave[XSAVE_CAPACITY];
};

static void find_code(struct injector *injector, struct range range)
{
    uint8_t page[PAGE_BYTES];
    for (uint64_t at = range.start;
         at < range.end && (!injector->syscall_code || !injector->sigreturn_code) &&
         pread(injector->memory_fd, page, sizeof page, (off_t)at) == sizeof page;
         at += sizeof page) {
        const uint8_t *found = memmem(page, sizeof page, syscall_code, sizeof syscall_code);
        if (found)
            injector->syscall_code = at + (uint64_t)(found - page);
        if ((found = memmem(page, sizeof page, sigreturn_code, sizeof sigreturn_code)))
            injector->sigreturn_code = at + (uint64_t)(found - page);
    }
}

const char *injector_init(struct injector *injector, pid_t tid)
{
    AUTO_FREE char *path = format_text("/proc/%d/mem", tid),
                   *program = file_read_link("/proc/%d/exe", tid);
    *injector = (struct injector){.memory_fd = open(path, O_RDWR | O_CLOEXEC)};
    if (injector->memory_fd < 0 || !program || !proc_read_mappings(tid, false, &injector->mappings))
        return "its memory cannot be written";
    path_strip_deleted(program);
    /* In code that is never unloaded: libc's, or a static program's own. */
    for (int in_program = 0; in_program <= 1; in_program++) {
        VECTOR_EACH (mapping, &injector->mappings) {
            const char *name = lbasename(mapping->path);
            if (mapping->executable &&
                (in_program ? strcmp(mapping->path, program) == 0
                            : module_is_libc_name(name) || starts_with(name, "ld-musl")))
                find_code(injector, mapping->range);
        }
    }
    return injector->syscall_code && injector->sigreturn_code
               ? NULL
               : "it has no code to return from a signal with";
}

void injector_deinit(struct injector *injector)
{
    cleanup_close(&injector->memory_fd);
    mapping_list_deinit(&injector->mappings);
}

/* The kernel forgets a restartable sequence once the thread runs elsewhere, and would not abort it.
 */
static bool may_be_in_sequence(const struct injector *injector, pid_t tid,
                               const struct user_regs_struct *registers)
{
    enum { GET_RSEQ_CONFIGURATION = 0x420f, CURRENT_SEQUENCE = 8 };
    uint64_t configuration[3] = {0}, sequence = 0;
    if ((int64_t)registers->orig_rax >= 0)
        return false;
    if (ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tid, sizeof configuration,
               configuration) < 0)
        return true;
    return configuration[0] &&
           (pread(injector->memory_fd, &sequence, sizeof sequence,
                  (off_t)(configuration[0] + CURRENT_SEQUENCE)) != sizeof sequence ||
            sequence);
}

bool injector_suits(const struct injector *injector, pid_t tid)
{
    struct user_regs_struct registers;
    AUTO_FREE char *status = file_read_text("/proc/%d/status", tid);
    const char *features = proc_field(status, "x86_Thread_features:");
    uint64_t self = 0;
    if ((features && starts_with(features, "shstk")) ||
        ptrace(PTRACE_GETREGS, tid, NULL, &registers) != 0 ||
        may_be_in_sequence(injector, tid, &registers))
        return false;
    /* A coroutine's stack may be tiny, and lie right above another's data. */
    const struct mapping *stack = RANGE_FIND(&injector->mappings, registers.rsp);
    if (!stack || registers.rsp - stack->range.start < 2 * sizeof(struct frames) ||
        pread(injector->memory_fd, &self, sizeof self,
              (off_t)(strcmp(stack->path, "[stack]") == 0 ? registers.rsp : registers.fs_base)) !=
            sizeof self)
        return false;
    return strcmp(stack->path, "[stack]") == 0 ||
           (self == registers.fs_base && registers.fs_base - registers.rsp < 64 * KIB &&
            range_contains(stack->range, self));
}

enum seccomp_verdict injector_check(const struct injector *injector, pid_t tid,
                                    const struct injection *injection)
{
    struct seccomp_data calls[] = {
        {(int)injection->number, AUDIT_ARCH_X86_64, injector->syscall_code + 2, {0}},
        {SYS_rt_sigreturn,
         AUDIT_ARCH_X86_64,
         injector->sigreturn_code + sizeof sigreturn_code,
         {0}},
        {SYS_exit, AUDIT_ARCH_X86_64, injector->syscall_code + 2, {0}}};
    memcpy(calls[0].args, injection->arguments, sizeof calls[0].args);
    /* A child's stack is not known yet, only that there is one. */
    calls[0].args[1] |= injection->makes_child;
    enum seccomp_verdict verdict = SECCOMP_ALLOWS;
    for (size_t i = 0; i < ARRAY_SIZE(calls) && verdict == SECCOMP_ALLOWS; i++)
        verdict = seccomp_check(tid, &calls[i]);
    return verdict;
}

/* Turns ptrace's xsave area into a signal frame's, which ends with the last part that is in use. */
static bool fill_xsave(pid_t tid, uint8_t *area)
{
    struct iovec vector = {area, XSAVE_CAPACITY};
    if (ptrace(PTRACE_GETREGSET, tid, (long)NT_X86_XSTATE, &vector) != 0)
        return false;
    struct _fpx_sw_bytes software = {.magic1 = FP_XSTATE_MAGIC1,
                                     .xstate_bv = load_word(area + XSAVE_HEADER) | 3,
                                     .xstate_size = XSAVE_FIRST_EXTENSION};
    for (unsigned feature = 2, size, offset, unused; feature < 63; feature++)
        if ((software.xstate_bv >> feature) & 1 &&
            __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused))
            software.xstate_size = MAX(software.xstate_size, offset + size);
    software.extended_size = software.xstate_size + FP_XSTATE_MAGIC2_SIZE;
    if (software.extended_size > XSAVE_CAPACITY)
        return false;
    memcpy(area + XSAVE_SOFTWARE, &software, sizeof software);
    memcpy(area + software.xstate_size, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
    return true;
}

/*
 * The kernel resumes a timed wait under another number, and forgets it at rt_sigreturn. The
 * instruction that loaded the first one is mostly near. Without it, the wait ends with EINTR.
 */
static uint64_t find_first_call(const struct injector *injector, uint64_t return_address)
{
    enum { LOAD_EAX = 0xb8, LOAD_BYTES = 5 };
    static const uint32_t timed[] = {SYS_nanosleep, SYS_clock_nanosleep, SYS_poll, SYS_futex};
    uint8_t code[32];
    if (pread(injector->memory_fd, code, sizeof code, (off_t)(return_address - sizeof code)) !=
        sizeof code)
        return SYS_restart_syscall;
    for (size_t at = sizeof code - 2 - LOAD_BYTES + 1; at-- > 0;)
        for (size_t i = 0; code[at] == LOAD_EAX && i < ARRAY_SIZE(timed); i++)
            if (memcmp(code + at + 1, &timed[i], sizeof timed[i]) == 0)
                return timed[i];
    return SYS_restart_syscall;
}

static struct signal_frame make_frame(const struct injector *injector, struct user_regs_struct from,
                                      uint64_t mask, uint64_t xsave)
{
    enum {
        HAS_XSAVE = 1,
        HAS_STACK_SEGMENT = 2,
        STRICT_STACK_SEGMENT = 4,
        INVALID_STACK_FLAGS = 3
    };
    enum { FIRST_RESTART_CODE = 512, LAST_RESTART_CODE = 516 };
    /* rt_sigreturn restarts nothing, so an interrupted call is set up to be made again. */
    if ((int64_t)from.orig_rax >= 0 && -from.rax >= FIRST_RESTART_CODE &&
        -from.rax <= LAST_RESTART_CODE) {
        from.rax = from.orig_rax == SYS_restart_syscall ? find_first_call(injector, from.rip)
                                                        : from.orig_rax;
        from.rip -= 2;
    }
    /* The kernel ignores an invalid alternate stack, which keeps the one that the thread has. */
    struct signal_frame frame = {
        injector->sigreturn_code, HAS_XSAVE | HAS_STACK_SEGMENT | STRICT_STACK_SEGMENT,
        .alternate_stack = {.ss_flags = INVALID_STACK_FLAGS}, .mask = mask};
    const uint64_t in_order[] = {from.r8,
                                 from.r9,
                                 from.r10,
                                 from.r11,
                                 from.r12,
                                 from.r13,
                                 from.r14,
                                 from.r15,
                                 from.rdi,
                                 from.rsi,
                                 from.rbp,
                                 from.rbx,
                                 from.rdx,
                                 from.rax,
                                 from.rcx,
                                 from.rsp,
                                 from.rip,
                                 from.eflags,
                                 from.cs | from.ss << 48};
    memcpy(frame.machine.gregs, in_order, sizeof in_order);
    frame.machine.fpregs = (fpregset_t)(uintptr_t)xsave;
    return frame;
}

/* Lets the thread go on to its next stop, and gives that stop's si_code. Nothing is waited for: see
 * tracer.c. */
static int next_stop(pid_t tid, enum __ptrace_request request, struct injection *injection)
{
    siginfo_t info;
    struct proc_status status;
    if (ptrace(request, tid, NULL, NULL) != 0)
        return 0;
    for (uint64_t started = clock_now(), waited; ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) != 0;
         clock_sleep(MIN(10 * MICROSECOND + waited / 64, MILLISECOND)))
        if ((waited = clock_now() - started) > CALL_PATIENCE ||
            (waited > 10 * MILLISECOND && (!proc_read_status(tid, &status) || !status.has_memory)))
            return 0;
    bool is_ours = info.si_code >> 8 > 0 || info.si_code == (SIGTRAP | 0x80);
    injection->signal = is_ours ? 0 : info.si_signo;
    return is_ours ? info.si_code : 0;
}

/* From the stop before the call to the one after it. */
static bool follow_call(pid_t tid, struct injection *injection)
{
    enum { SYSCALL_STOP = SIGTRAP | 0x80, CLONE_STOP = PTRACE_EVENT_CLONE << 8 | SIGTRAP };
    struct user_regs_struct after;
    unsigned long child = 0;
    if (next_stop(tid, PTRACE_SYSCALL, injection) != SYSCALL_STOP)
        return false;
    int stop = next_stop(tid, PTRACE_SYSCALL, injection);
    if (stop == CLONE_STOP && ptrace(PTRACE_GETEVENTMSG, tid, NULL, &child) == 0) {
        injection->child = (pid_t)child;
        stop = next_stop(tid, PTRACE_SYSCALL, injection);
    }
    if (stop != SYSCALL_STOP || ptrace(PTRACE_GETREGS, tid, NULL, &after) != 0)
        return false;
    injection->result = (int64_t)after.rax;
    return true;
}

/*
 * Where the frames go, and in *OLD what is there now. A coroutine's stack can be a local array with
 * live data below it, so a stretch of zeros further down is preferred to the bytes next to SP.
 */
static uint64_t place_frames(const struct injector *injector, uint64_t sp, struct frames *old)
{
    static const uint8_t zeros[sizeof *old];
    const struct mapping *stack = RANGE_FIND(&injector->mappings, sp);
    uint64_t nearest = align_down(sp - RED_ZONE_BYTES - sizeof *old, 64);
    for (uint64_t base = nearest;
         stack && nearest - base < 64 * KIB && base >= stack->range.start + sizeof *old;
         base -= PAGE_BYTES)
        if (pread(injector->memory_fd, old, sizeof *old, (off_t)base) == sizeof *old &&
            memcmp((const void *)old, zeros, sizeof *old) == 0)
            return base;
    return pread(injector->memory_fd, old, sizeof *old, (off_t)nearest) == sizeof *old ? nearest
                                                                                       : 0;
}

bool injector_run(const struct injector *injector, pid_t tid, struct injection *injection)
{
    struct user_regs_struct saved, call, leave;
    uint64_t mask, all = UINT64_MAX;
    struct frames storage = {0}, *frames = &storage, old;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &saved) != 0 ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) != 0 || !fill_xsave(tid, frames->xsave))
        return false;

    uint64_t base = place_frames(injector, saved.rsp, &old);
    call = saved;
    call.rip = injector->syscall_code;
    /* With no call in progress, the kernel does not wind the new pc back. */
    call.orig_rax = UINT64_MAX;
    leave = call;
    leave.rax = SYS_exit;
    leave.rdi = 0;
    frames->own = make_frame(injector, saved, mask, base + offsetof(struct frames, xsave));
    frames->child = make_frame(injector, leave, all, base + offsetof(struct frames, xsave));
    call.rsp = base + offsetof(struct frames, own);
    call.rax = injection->number;
    call.rdi = injection->text ? base + offsetof(struct frames, data) : injection->arguments[0];
    snprintf((char *)frames->data, sizeof frames->data, "%s",
             injection->text ? injection->text : "");
    call.rsi =
        injection->makes_child ? base + offsetof(struct frames, child) : injection->arguments[1];
    call.rdx = injection->arguments[2];
    call.r10 = injection->arguments[3];
    call.r8 = injection->arguments[4];
    call.r9 = injection->arguments[5];

    /* Signals are blocked only while the frame that unblocks them is in force. */
    if (pwrite(injector->memory_fd, frames, sizeof *frames, (off_t)base) != sizeof *frames ||
        ptrace(PTRACE_SETOPTIONS, tid, NULL, (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE)) !=
            0 ||
        ptrace(PTRACE_SETREGS, tid, NULL, &call) != 0 ||
        ptrace(PTRACE_SETSIGMASK, tid, sizeof all, &all) != 0 || !follow_call(tid, injection))
        return false;
    /* Back in the stop that it came from, where the kernel restarts its own call as if from there.
     */
    return ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0 &&
           next_stop(tid, PTRACE_CONT, injection) >> 8 == PTRACE_EVENT_STOP &&
           ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask) == 0 &&
           ptrace(PTRACE_SETREGS, tid, NULL, &saved) == 0 &&
           pwrite(injector->memory_fd, &old, sizeof old, (off_t)base) == sizeof old;
}

bool injector_call(const struct injector *injector, pid_t tid, const struct call *call)
{
    enum { DIRECTION_FLAG = 0x400, FIRST_LIBC_SIGNAL = 32 };
    struct user_regs_struct saved;
    struct frames frames = {0};
    /* A fault must still reach its handler, and setuid in another thread waits for libc's two. */
    uint64_t mask, blocked = ~(UINT64_C(3) << (FIRST_LIBC_SIGNAL - 1) | 1U << (SIGSEGV - 1) |
                               1U << (SIGBUS - 1) | 1U << (SIGSYS - 1));
    if (call->size > sizeof frames.data || ptrace(PTRACE_GETREGS, tid, NULL, &saved) != 0 ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) != 0 || !fill_xsave(tid, frames.xsave))
        return false;
    uint64_t base = align_down(saved.rsp - RED_ZONE_BYTES - sizeof frames, 64);
    struct user_regs_struct entry = saved, closing;
    entry.orig_rax = UINT64_MAX;
    entry.eflags &= ~(uint64_t)DIRECTION_FLAG;
    closing = entry;
    closing.rip = injector->syscall_code;
    closing.rsp = base + offsetof(struct frames, own);
    closing.rax = SYS_close;
    closing.rdi = (uint64_t)call->fd;
    entry.rip = call->function;
    entry.rsp = base + offsetof(struct frames, first);
    entry.rdi = base + offsetof(struct frames, data);
    entry.rsi = call->second_argument;
    frames.own = make_frame(injector, saved, mask, base + offsetof(struct frames, xsave));
    frames.first = call->fd < 0 ? frames.own
                                : make_frame(injector, closing, mask | blocked,
                                             base + offsetof(struct frames, xsave));
    memcpy(frames.data, call->data, call->size);
    blocked |= mask;
    if (pwrite(injector->memory_fd, &frames, sizeof frames, (off_t)base) != sizeof frames ||
        ptrace(PTRACE_SETREGS, tid, NULL, &entry) != 0)
        return false;
    ptrace(PTRACE_SETSIGMASK, tid, sizeof blocked, &blocked);
    return true;
}

int injector_read_errno(const struct memory *memory, uint64_t function, pid_t tid)
{
    /* It loads the variable's offset from the thread pointer, perhaps after an endbr64. */
    struct user_regs_struct registers;
    struct instruction in;
    for (int i = 0; i < 2 && instruction_decode(memory, function, &in); i++) {
        function += in.length;
        if (in.rip_relative && ptrace(PTRACE_GETREGS, tid, NULL, &registers) == 0)
            return (int)memory_word(memory,
                                    registers.fs_base +
                                        memory_word(memory, function + (uint64_t)in.displacement));
    }
    return 0;
}

enum injector_hold injector_hold(pid_t tid, int *signal)
{
    enum { MAX_POLLS = 200 };
    siginfo_t info = {0};
    *signal = 0;
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0)
        return HOLD_REFUSED;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    for (int polls = 0; ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) != 0; polls++) {
        if (polls == MAX_POLLS)
            return HOLD_PENDING;
        clock_sleep((uint64_t)polls * 5 * MICROSECOND);
    }
    *signal = info.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_signo;
    return info.si_code == (PTRACE_EVENT_STOP << 8 | SIGTRAP) ? HOLD_FREE : HOLD_BUSY;
}
