#include "inspector/record/trim_task.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "symbols/symbols.h"

/* One system call may have to free many gigabytes. */
#define PATIENCE (20 * SECOND)

static bool prepare(const struct remote_call *remote_call, struct remote_target *target)
{
    const struct trimmer *wanted = remote_call->context;
    trimmer_list trimmers = {0};
    trimmers_find(target->preview, &target->provider, &trimmers);
    VECTOR_EACH (trimmer, &trimmers)
        if (trimmer->allocator == wanted->allocator && trimmer->function == wanted->function &&
            trimmer_is_usable(trimmer))
            target->trimmer = *trimmer;
    VECTOR_DEINIT(&trimmers);
    /* The check of a thread's stack needs these names. Load them before any thread is stopped. */
    if (target->trimmer.is_linked_in)
        symbols_origin(target->trimmer.module);
    target->function = (struct injected_function){
        target->trimmer.function, {wanted->allocator->trim.number}, .fd = -1, .patience = PATIENCE};
    return target->trimmer.function;
}

static enum seccomp_verdict check_filter(const struct remote_call *remote_call,
                                         const struct remote_target *target, pid_t tid)
{
    enum { PAGE = MIN_PAGE_BYTES, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };
    static const struct injected_call always[] = {
        {SYS_madvise, .arguments = {PAGE, PAGE, MADV_DONTNEED}},
        {SYS_brk, .arguments = {PAGE}},
        {SYS_futex, .arguments = {PAGE, FUTEX_WAIT_PRIVATE}},
        {SYS_futex, .arguments = {PAGE, FUTEX_WAKE_PRIVATE}},
    };
    /* They decommit pages, map records for a thread that is new to them, read clocks and spin. */
    static const struct injected_call to_remap[] = {
        {SYS_madvise, .arguments = {PAGE, PAGE, MADV_FREE}},
        {SYS_mmap,
         .arguments = {PAGE, PAGE, PROT_NONE, ANONYMOUS | MAP_FIXED | MAP_NORESERVE, UINT64_MAX}},
        {SYS_mmap,
         .arguments = {0, PAGE, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_NORESERVE, UINT64_MAX}},
        {SYS_mprotect, .arguments = {PAGE, PAGE, PROT_NONE}},
        {.number = SYS_clock_gettime},
        {.number = SYS_sched_yield},
    };
    (void)remote_call;
    enum seccomp_verdict verdict = remote_call_check(target, tid, always, ARRAY_SIZE(always));
    return verdict == SECCOMP_ALLOWS && target->trimmer.allocator->trim.may_remap
               ? remote_call_check(target, tid, to_remap, ARRAY_SIZE(to_remap))
               : verdict;
}

static bool send(struct remote_call *remote_call, const struct remote_target *target,
                 struct injection *injection)
{
    (void)remote_call;
    const char *text = target->trimmer.allocator->trim.text;
    struct injected_function function = target->function;
    if (text)
        function.arguments[0] = injection->data;
    return (!text || injection_write_data(injection, text, strlen(text) + 1)) &&
           injection_call_last(injection, &function);
}

const struct remote_task trim_task = {
    prepare,
    check_filter,
    send,
    .if_forbidden = "its seccomp filter forbids system calls that trimming makes, and could kill "
                    "the process. `why` names a setting that makes the allocator keep less",
    .if_no_thread =
        "for 5 s, none of its threads was certainly outside the allocator and at a point where it "
        "could safely be borrowed. Try again when it is less busy. If the allocator is linked into "
        "a stripped program, give the program's symbols with --debug-dir",
};
