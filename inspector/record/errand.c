#include "inspector/record/errand.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "inspector/jvm/jvm.h"
#include "inspector/record/safe_point.h"
#include "inspector/target/inject.h"
#include "inspector/target/preview.h"
#include "inspector/target/proc.h"
#include "inspector/target/recorder_image.h"
#include "symbols/dynamic.h"

#define PATIENCE (5 * SECOND)
/* Mappings and threads are listed anew after this. */
#define ROUND (200 * MILLISECOND)
enum { WORST_RANK = 4 };

/* Shared with the child that does the tracing. */
struct report {
    struct errand errand;
    bool is_sent, is_final;
    const char *obstacle; /* a literal */
    unsigned setbacks;
    bool is_refused; /* by the kernel */
};

struct round {
    struct report *report;
    struct snapshot *preview;
    struct allocator allocator;
    struct unwinder *unwinder;
    struct injector injector;
    uint64_t loader, loader_flags, errno_function;
};

static void give_up(struct report *report, const char *obstacle)
{
    report->obstacle = obstacle;
    report->is_final = true;
}

static enum seccomp_verdict check_older_calls(const struct round *round, pid_t tid)
{
    static const struct injection opening = {SYS_open,
                                             .arguments = {PAGE_BYTES, O_RDONLY | O_CLOEXEC}};
    static const struct injection patching = {
        SYS_mprotect, .arguments = {PAGE_BYTES, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC}};
    enum seccomp_verdict verdict = SECCOMP_ALLOWS;
    /* The loader has used openat only since glibc 2.26. An unknown version counts as old. */
    if (strverscmp(round->allocator.version, "2.26") < 0)
        verdict = injector_check(&round->injector, tid, &opening);
    /* Older linkers put the symbols, which the recorder changes, in the same segment as the code.
     */
    if (verdict == SECCOMP_ALLOWS && round->allocator.libc->segments.items[0].executable)
        verdict = injector_check(&round->injector, tid, &patching);
    return verdict;
}

/* What dlopen and the recorder's start and stop ask of the kernel. */
static bool check_filter(const struct round *round, pid_t tid)
{
    static const struct injection calls[] = {
        {SYS_mmap, .arguments = {0, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                                 UINT64_MAX}},
        {SYS_mprotect, .arguments = {PAGE_BYTES, PAGE_BYTES, PROT_READ | PROT_WRITE}},
        {.number = SYS_munmap},
        {SYS_futex, .arguments = {PAGE_BYTES, 128}},
        /* The rest only to load it. */
        {SYS_memfd_create, .arguments = {PAGE_BYTES, MFD_CLOEXEC}},
        {SYS_openat, .arguments = {(uint64_t)AT_FDCWD, PAGE_BYTES, O_RDONLY | O_CLOEXEC}},
        {SYS_mmap, .arguments = {PAGE_BYTES, PAGE_BYTES, PROT_READ | PROT_EXEC,
                                 MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, 3}},
        {SYS_read, .arguments = {3}},
        {SYS_pread64, .arguments = {3}},
        {SYS_fstat, .arguments = {3}},
        {SYS_newfstatat, .arguments = {3, PAGE_BYTES, PAGE_BYTES, AT_EMPTY_PATH}},
        {SYS_close, .arguments = {3}},
        {.number = SYS_brk},
    };
    enum seccomp_verdict verdict = SECCOMP_ALLOWS;
    const struct errand *errand = &round->report->errand;
    for (size_t i = 0; i < (errand->function ? 4 : ARRAY_SIZE(calls)) && verdict == SECCOMP_ALLOWS;
         i++)
        verdict = injector_check(&round->injector, tid, &calls[i]);
    if (verdict == SECCOMP_ALLOWS && !errand->function)
        verdict = check_older_calls(round, tid);
    if (verdict == SECCOMP_FORBIDS)
        give_up(round->report,
                "its seccomp filter forbids calls that the recorder needs, and could "
                "kill it for them. Start it with `whymem run` instead");
    else if (verdict == SECCOMP_HIDDEN && !errand->options->force)
        give_up(round->report,
                "it has a seccomp filter that could kill it, and checking that needs "
                "CAP_SYS_ADMIN. --force goes ahead unchecked");
    return !round->report->is_final;
}

/* Gives the signal that the thread must still get, or 0. */
static int load(const struct round *round, pid_t tid)
{
    struct report *report = round->report;
    struct errand *errand = &report->errand;
    struct injection create = {SYS_memfd_create, {0, MFD_CLOEXEC}, .text = RECORDER_MEMFD_NAME};
    if (!injector_run(&round->injector, tid, &create))
        return create.signal;
    if (create.result < 0) {
        give_up(report, "it cannot create a file in memory: it is out of descriptors, or Linux is "
                        "older than 3.17. Start it with `whymem run` instead");
        return 0;
    }
    errand->fd = (int)create.result;
    AUTO_FREE char *from_here = format_text("/proc/%d/fd/%d", tid, errand->fd);
    AUTO_CLOSE int fd = open(from_here, O_WRONLY | O_CLOEXEC);
    /* The loader gives the earlier library for a path that it has seen, so this one is odd. */
    AUTO_FREE char *path = format_text("/proc/thread-self/fd/.//./%d", errand->fd);
    if (!recorder_image_write(fd, &errand->request)) {
        struct injection undo = {SYS_close, .arguments = {(uint64_t)errand->fd}};
        /* Otherwise the cause is that the thread has gone. */
        if (injector_run(&round->injector, tid, &undo))
            give_up(report, "the library cannot be written to it; its cgroup may be out of memory");
        return undo.signal;
    }
    report->is_sent = injector_call(
        &round->injector, tid,
        &(struct call){round->loader, path, strlen(path) + 1, round->loader_flags, errand->fd});
    return 0;
}

static int send_from(const struct round *round, pid_t tid)
{
    struct errand *errand = &round->report->errand;
    if (!injector_suits(&round->injector, tid) ||
        !safe_point_check(round->preview, &round->allocator, round->unwinder, tid) ||
        !check_filter(round, tid))
        return 0;
    errand->tid = tid;
    errand->request.saved_errno =
        injector_read_errno(&round->preview->memory, round->errno_function, tid);
    if (!errand->function)
        return load(round, tid);
    round->report->is_sent = injector_call(
        &round->injector, tid,
        &(struct call){errand->function, &errand->request, sizeof errand->request, 0, -1});
    return 0;
}

static void try_thread(const struct round *round, pid_t tid)
{
    struct report *report = round->report;
    uint64_t started = clock_now();
    int signal;
    enum injector_hold hold = injector_hold(tid, &signal);
    report->is_refused = hold == HOLD_REFUSED && errno == EPERM;
    if (hold == HOLD_PENDING)
        _exit(0);
    if (hold == HOLD_FREE)
        signal = send_from(round, tid);
    if (hold != HOLD_REFUSED)
        ptrace(PTRACE_DETACH, tid, NULL, (long)signal);
    report->errand.held = MAX(report->errand.held, clock_now() - started);
}

static void find_functions(struct round *round)
{
    /* __RTLD_DLOPEN, which tells the loader of an older glibc that this is no program's start. */
    const uint64_t by_libc = 0x80000000;
    struct module *libc = round->allocator.libc;
    round->loader_flags = RTLD_NOW;
    round->errno_function = dynamic_export(libc, "__errno_location");
    if (!(round->loader = dynamic_export(libc, "dlopen"))) {
        round->loader = dynamic_export(libc, "__libc_dlopen_mode");
        round->loader_flags |= by_libc;
    }
}

/* Threads that wait come first, and of those the ones that will not notice. */
static void try_threads(const struct round *round)
{
    const struct report *report = round->report;
    pid_list tids = {0};
    proc_list(report->errand.process->pid, &tids);
    for (uint64_t end = clock_now() + ROUND;
         clock_now() < end && !report->is_sent && !report->is_final;
         clock_sleep(200 * MICROSECOND)) {
        for (int rank = 0; rank <= WORST_RANK; rank++)
            VECTOR_EACH (tid, &tids)
                if (!report->is_sent && !report->is_final && safe_point_rank(*tid) == rank)
                    try_thread(round, *tid);
    }
    VECTOR_DEINIT(&tids);
}

const char *errand_find_hindrance(pid_t tid)
{
    struct proc_status status;
    if (!proc_read_status(tid, &status))
        return NULL;
    if (status.tracer && !process_is_whymem(status.tracer))
        return "a debugger is attached to it. Try again once that has left";
    return status.state == 'T' ? "it is stopped. Let it go on with `kill -CONT` first" : NULL;
}

/* After an exec, something else is at the address of the function. */
static bool has_function(const struct snapshot *preview, uint64_t function)
{
    struct recorder_header header;
    return !function || (recorder_find(preview, &header) && header.control == function);
}

static void run_round(struct report *report)
{
    struct round round = {report, .injector = {.memory_fd = -1}};
    error_destroy(
        preview_open(report->errand.process, report->errand.options, NULL, &round.preview));
    const char *hindrance = round.preview ? errand_find_hindrance(round.preview->reader_tid) : NULL;
    if (!round.preview || hindrance || !has_function(round.preview, report->errand.function)) {
        give_up(report, hindrance);
        snapshot_destroy(round.preview);
        return;
    }
    allocator_detect(round.preview, &round.allocator);
    struct jvm *jvm = jvm_create(round.preview);
    round.unwinder = unwinder_create(&round.preview->memory, &round.preview->modules,
                                     jvm && jvm->has_stacks ? &jvm->vm : NULL, 0);
    const char *obstacle = injector_init(&round.injector, round.preview->reader_tid);
    if (round.allocator.libc)
        find_functions(&round);
    if (!obstacle && round.loader)
        try_threads(&round);
    else if (report->setbacks++ < ERRAND_START_CHECKS)
        clock_sleep(ERRAND_START_INTERVAL);
    else
        give_up(report, obstacle ? obstacle : "its C library has no dlopen");
    injector_deinit(&round.injector);
    unwinder_destroy(round.unwinder);
    jvm_destroy(jvm);
    snapshot_destroy(round.preview);
}

/* As in tracer.c, a child does this, so that a whymem which is stopped holds no thread. */
static _Noreturn void run_child(struct report *report, uint64_t deadline)
{
    pid_t parent = getppid();
    setsid();
    signal(SIGALRM, SIG_DFL);
    while (!report->is_sent && !report->is_final && clock_now() < deadline && getppid() == parent) {
        alarm(2 * PATIENCE / SECOND);
        run_round(report);
    }
    _exit(0);
}

struct error *errand_send(struct errand *errand)
{
    pid_t pid = errand->process->pid, child = 0, reader_tid;
    struct report *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return error_create(ERROR_FAILED, "%s", strerror(errno));
    shared->errand = *errand;
    for (uint64_t deadline = clock_now() + PATIENCE; !shared->is_sent && !shared->is_final &&
                                                     clock_now() < deadline &&
                                                     (child = fork()) >= 0;) {
        if (!child)
            run_child(shared, deadline);
        int status = 0;
        while (waitpid(child, &status, 0) < 0 && errno == EINTR)
            continue;
        if (WIFSIGNALED(status))
            give_up(shared, "the process that traces it was killed. Try again");
    }
    struct report report = *shared;
    munmap(shared, sizeof *shared);
    *errand = report.errand;
    if (report.is_sent)
        return NULL;
    TRY(process_open(errand->process, &reader_tid));
    if (report.is_final && !report.obstacle)
        return process_explain_loss(pid);
    if (report.is_refused && !report.is_final)
        return process_explain_refusal(pid);
    return error_create(ERROR_FAILED, "process %d is unchanged: %s", pid,
                        child < 0 ? "whymem cannot start the process that traces it"
                        : report.obstacle
                            ? report.obstacle
                            : "for 5 s, none of its threads was at a point where it can "
                              "safely make a call. Try again, or start it with `whymem run`");
}
