#include "inspector/record/remote_call.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "inspector/record/safe_point.h"
#include "inspector/runtime/runtimes.h"
#include "inspector/target/live/preview.h"
#include "inspector/target/proc.h"
#include "inspector/target/recorder_image.h"
#include "inspector/target/trace/injection.h"
#include "symbols/dynamic.h"

#define SEND_TIMEOUT (5 * SECOND)
/* Mappings and threads are listed again after this time. */
#define ROUND (200 * MILLISECOND)
/* A thread's timeout may be this late. Most waits end first or are shortened, and are not late. */
#define ALLOWED_DELAY (10 * MILLISECOND)

/* Shared with the child that does the tracing. */
struct report {
    struct remote_call remote_call;
    bool is_sent, is_final;
    const char *obstacle; /* a literal */
    unsigned rounds, start_checks;
    bool is_refused; /* by the kernel */
};

struct round {
    struct report *report;
    struct snapshot *preview;
    struct malloc_provider provider;
    struct unwinder *unwinder;
    struct injector injector;
    struct stop_policy policy;
    uint64_t loader, loader_flags, errno_function;
};

static void give_up(struct report *report, const char *obstacle)
{
    report->obstacle = obstacle;
    report->is_final = true;
}

static enum seccomp_verdict check_older_calls(const struct round *round, pid_t tid)
{
    static const struct injected_call opening = {
        SYS_open, .arguments = {MIN_PAGE_BYTES, O_RDONLY | O_CLOEXEC}};
    static const struct injected_call patching = {
        SYS_mprotect,
        .arguments = {MIN_PAGE_BYTES, MIN_PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC}};
    enum seccomp_verdict verdict = SECCOMP_ALLOWS;
    /* The loader has used openat only since glibc 2.26. An unknown version counts as old. */
    if (strverscmp(round->provider.version, "2.26") < 0)
        verdict = injector_check(&round->injector, tid, &opening);
    /* Older linkers put the symbol table, which the recorder patches, in the code segment. */
    if (verdict == SECCOMP_ALLOWS && round->provider.libc->segments.items[0].executable)
        verdict = injector_check(&round->injector, tid, &patching);
    return verdict;
}

/* Checks the system calls that dlopen and the recorder's start and stop make. */
static bool check_filter(const struct round *round, pid_t tid)
{
    static const struct injected_call calls[] = {
        {SYS_mmap, .arguments = {0, MIN_PAGE_BYTES, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX}},
        {SYS_mprotect, .arguments = {MIN_PAGE_BYTES, MIN_PAGE_BYTES, PROT_READ | PROT_WRITE}},
        {.number = SYS_munmap},
        {SYS_futex, .arguments = {MIN_PAGE_BYTES, 128}},
        /* The remaining calls are needed only to load the recorder. */
        {SYS_memfd_create, .arguments = {MIN_PAGE_BYTES, MFD_CLOEXEC}},
        {SYS_openat, .arguments = {(uint64_t)AT_FDCWD, MIN_PAGE_BYTES, O_RDONLY | O_CLOEXEC}},
        {SYS_mmap, .arguments = {MIN_PAGE_BYTES, MIN_PAGE_BYTES, PROT_READ | PROT_EXEC,
                                 MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, 3}},
        {SYS_read, .arguments = {3}},
        {SYS_pread64, .arguments = {3}},
        {SYS_fstat, .arguments = {3}},
        {SYS_newfstatat, .arguments = {3, MIN_PAGE_BYTES, MIN_PAGE_BYTES, AT_EMPTY_PATH}},
        {SYS_close, .arguments = {3}},
        {.number = SYS_brk},
    };
    enum seccomp_verdict verdict = injector_check_function(&round->injector, tid);
    const struct remote_call *remote_call = &round->report->remote_call;
    for (size_t i = 0;
         i < (remote_call->function ? 4 : ARRAY_SIZE(calls)) && verdict == SECCOMP_ALLOWS; i++)
        verdict = injector_check(&round->injector, tid, &calls[i]);
    if (verdict == SECCOMP_ALLOWS && !remote_call->function)
        verdict = check_older_calls(round, tid);
    if (verdict == SECCOMP_FORBIDS)
        give_up(round->report, "its seccomp filter forbids system calls that the recorder needs, "
                               "and could kill the process. Start it with `whymem run` instead");
    else if (verdict == SECCOMP_HIDDEN && !remote_call->options->force)
        give_up(
            round->report,
            "it has a seccomp filter that could kill it for loading or calling the recorder. "
            "Checking the filter needs CAP_SYS_ADMIN. Use --force to go ahead without the check");
    return !round->report->is_final;
}

/* Returns whether the thread is set to call dlopen. */
static bool load(const struct round *round, struct injection *injection)
{
    struct report *report = round->report;
    struct remote_call *remote_call = &report->remote_call;
    const struct injected_call create = {SYS_memfd_create, {injection->data, MFD_CLOEXEC}};
    int64_t result;
    if (!injection_write_data(injection, RECORDER_MEMFD_NAME, sizeof RECORDER_MEMFD_NAME) ||
        !injection_system_call(injection, &create, &result))
        return false;
    if (result < 0) {
        give_up(report, "memfd_create failed in it. Either it has run out of file descriptors, or "
                        "Linux is older than 3.17. Start it with `whymem run` instead");
        return false;
    }
    remote_call->fd = (int)result;
    AUTO_FREE char *from_here = format_text("/proc/%d/fd/%d", remote_call->tid, remote_call->fd);
    AUTO_CLOSE int fd = open(from_here, O_WRONLY | O_CLOEXEC);
    /* dlopen returns the earlier library for a path that it has seen, so use an unusual path. */
    AUTO_FREE char *path = format_text("%s/fd/.//./%d", proc_own_directory(), remote_call->fd);
    if (recorder_image_write(fd, &remote_call->request))
        return injection_write_data(injection, path, strlen(path) + 1) &&
               injection_call_last(injection, round->loader, round->loader_flags, remote_call->fd);
    const struct injected_call undo = {SYS_close, {(uint64_t)remote_call->fd}};
    /* If close fails too, the real cause is that the thread has exited. */
    if (injection_system_call(injection, &undo, &result))
        give_up(report, "the recorder cannot be copied into it. Its cgroup may be out of memory");
    return false;
}

static void send_from(const struct round *round, struct tracee *tracee)
{
    struct remote_call *remote_call = &round->report->remote_call;
    pid_t tid = tracee->watch.tid;
    if (!injector_suits(&round->injector, tid) ||
        !safe_point_check(round->preview, &round->provider, round->unwinder, tracee) ||
        !check_filter(round, tid))
        return;
    remote_call->tid = tid;
    remote_call->request.saved_errno =
        injector_read_errno(&round->preview->memory, round->errno_function, tid);
    struct injection injection;
    if (injection_begin(&injection, &round->injector, tracee))
        round->report->is_sent =
            remote_call->function
                ? injection_write_data(&injection, &remote_call->request,
                                       sizeof remote_call->request) &&
                      injection_call_last(&injection, remote_call->function, 0, -1)
                : load(round, &injection);
    injection_end(&injection);
}

static void try_thread(const struct round *round, struct tracee *tracee)
{
    struct report *report = round->report;
    uint64_t started = clock_now();
    if (tracee_hold(tracee, &round->policy))
        send_from(round, tracee);
    else
        report->is_refused = errno == EPERM;
    if (tracee->is_seized)
        report->remote_call.held = MAX(report->remote_call.held, clock_now() - started);
    tracee_release(tracee, &round->policy);
    if (tracee->is_seized)
        _exit(0);
}

static void find_functions(struct round *round)
{
    /* __RTLD_DLOPEN tells the loader of an older glibc that this is not a program's startup. */
    const uint64_t by_libc = 0x80000000;
    struct module *libc = round->provider.libc;
    round->loader_flags = RTLD_NOW;
    round->errno_function = dynamic_export(libc, "__errno_location");
    if (!(round->loader = dynamic_export(libc, "dlopen"))) {
        round->loader = dynamic_export(libc, "__libc_dlopen_mode");
        round->loader_flags |= by_libc;
    }
}

static bool is_over(const struct report *report)
{
    return report->is_sent || report->is_final;
}

static void try_threads(const struct round *round)
{
    const struct report *report = round->report;
    tracee_list tracees = {0};
    tracee_list_survey(&tracees, report->remote_call.process->pid);
    for (uint64_t end = clock_now() + ROUND; !is_over(report) && clock_now() < end;) {
        for (enum safe_point_rank rank = 0; rank < SAFE_POINT_UNFIT; rank++)
            VECTOR_EACH (tracee, &tracees)
                if (!is_over(report) && tracee->state == TRACEE_LEFT &&
                    safe_point_rank(&tracee->watch) == rank)
                    try_thread(round, tracee);
        if (is_over(report))
            break;
        clock_sleep(200 * MICROSECOND);
        VECTOR_EACH (tracee, &tracees)
            thread_watch_update(&tracee->watch);
    }
    tracee_list_deinit(&tracees);
}

const char *remote_call_find_blocker(pid_t tid)
{
    struct proc_status status;
    if (!proc_read_status(tid, &status))
        return NULL;
    if (status.tracer && !process_is_whymem(status.tracer))
        return "a debugger is attached to it. Detach the debugger and try again";
    if (proc_lacks_file(tid, "syscall"))
        return "this kernel has no /proc/PID/syscall, so a stop could cut a system call short";
    return status.state == 'T' ? "it is stopped. Resume it with `kill -CONT` first" : NULL;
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
    error_destroy(preview_open_with_swapped(report->remote_call.process,
                                            report->remote_call.options, &round.preview));
    const char *blocker =
        round.preview ? remote_call_find_blocker(round.preview->reader_tid) : NULL;
    if (!round.preview || blocker || !has_function(round.preview, report->remote_call.function)) {
        give_up(report, blocker);
        snapshot_destroy(round.preview);
        return;
    }
    allocators_find_provider(round.preview, NULL, &round.provider);
    struct runtimes runtimes;
    runtimes_open(round.preview, &round.preview->doubts, &runtimes);
    round.unwinder = runtimes_create_unwinder(&runtimes, round.preview, 0);
    const char *obstacle = injector_init(&round.injector, round.preview->reader_tid);
    round.policy =
        (struct stop_policy){ALLOWED_DELAY, mapping_list_libc_code(&round.preview->mappings),
                             round.injector.memory_fd, report->rounds++ > 0};
    if (round.provider.libc)
        find_functions(&round);
    if (!obstacle && round.loader)
        try_threads(&round);
    else if (report->start_checks++ < REMOTE_CALL_START_CHECKS)
        clock_sleep(REMOTE_CALL_START_INTERVAL);
    else
        give_up(report, obstacle ? obstacle : "its C library has no dlopen");
    injector_deinit(&round.injector);
    unwinder_destroy(round.unwinder);
    runtimes_close(&runtimes);
    snapshot_destroy(round.preview);
}

/* As in tracer.c, a child does the tracing, so that stopping whymem cannot keep a thread
 * stopped. */
static _Noreturn void run_child(struct report *report, uint64_t deadline)
{
    pid_t parent = getppid();
    tracee_prepare_tracer();
    while (!is_over(report) && clock_now() < deadline && getppid() == parent)
        run_round(report);
    _exit(0);
}

struct error *remote_call_send(struct remote_call *remote_call)
{
    pid_t pid = remote_call->process->pid, child = 0, reader_tid;
    struct report *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return error_create(ERROR_FAILED, "cannot map memory for the tracer: %s", strerror(errno));
    shared->remote_call = *remote_call;
    for (uint64_t deadline = clock_now() + SEND_TIMEOUT;
         !is_over(shared) && clock_now() < deadline && (child = fork()) >= 0;) {
        if (!child)
            run_child(shared, deadline);
        int status = 0;
        while (waitpid(child, &status, 0) < 0 && errno == EINTR)
            continue;
        if (WIFSIGNALED(status))
            give_up(shared, "whymem's tracer process was killed. Try again");
    }
    struct report report = *shared;
    munmap(shared, sizeof *shared);
    *remote_call = report.remote_call;
    if (report.is_sent)
        return NULL;
    TRY(process_open(remote_call->process, &reader_tid));
    if (report.is_final && !report.obstacle)
        return process_explain_loss(pid);
    if (report.is_refused && !report.is_final)
        return process_explain_refusal(pid);
    return error_create(ERROR_FAILED, "process %d is unchanged: %s", pid,
                        child < 0 ? "whymem cannot start its tracer process"
                        : report.obstacle
                            ? report.obstacle
                            : "for 5 s, none of its threads was at a point where it could safely "
                              "call the recorder. Try again, or start it with `whymem run`");
}
