#include "inspector/record/remote_call.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "inspector/record/safe_point.h"
#include "inspector/runtime/runtimes.h"
#include "inspector/target/live/preview.h"
#include "inspector/target/system/proc.h"
#include "symbols/dynamic.h"
#include "symbols/symbols.h"

#define SEND_TIMEOUT (5 * SECOND)
/* Mappings and threads are listed again after this time. */
#define ROUND (200 * MILLISECOND)
/* A thread's timeout may be this late. Most waits end first or are shortened, and are not late. */
#define ALLOWED_DELAY (10 * MILLISECOND)
#define LATER_ALLOWED_DELAY (100 * MILLISECOND)
/* A wait of unknown age gets this long to end by itself. Then its timeout may start over. */
#define PATIENCE (3 * SECOND)

/* Shared with the child that does the tracing. */
struct report {
    struct remote_call remote_call;
    bool is_sent, is_final;
    unsigned rounds, start_checks;
    uint64_t began;
    bool is_refused; /* by the kernel */
};

struct round {
    struct report *report;
    struct remote_target target;
    struct unwinder *unwinder;
    struct stop_policy policy;
};

static void give_up(struct report *report, const char *obstacle)
{
    report->remote_call.obstacle = obstacle;
    report->is_final = true;
}

enum seccomp_verdict remote_call_check(const struct remote_target *target, pid_t tid,
                                       const struct injected_call *calls, size_t count)
{
    enum seccomp_verdict verdict = SECCOMP_ALLOWS;
    for (size_t i = 0; i < count && verdict == SECCOMP_ALLOWS; i++)
        verdict = injector_check(&target->injector, tid, &calls[i]);
    return verdict;
}

static bool check_filter(const struct round *round, pid_t tid)
{
    const struct remote_call *remote_call = &round->report->remote_call;
    enum seccomp_verdict verdict = injector_check_function(&round->target.injector, tid);
    if (verdict == SECCOMP_ALLOWS)
        verdict = remote_call->task->check_filter(remote_call, &round->target, tid);
    if (verdict == SECCOMP_FORBIDS)
        give_up(round->report, remote_call->task->if_forbidden);
    else if (verdict == SECCOMP_HIDDEN && !remote_call->options->force)
        give_up(
            round->report,
            "it has a seccomp filter that could kill it for the system calls that this needs. "
            "Checking the filter needs CAP_SYS_ADMIN. Use --force to go ahead without the check");
    return !round->report->is_final;
}

static void send_from(const struct round *round, struct tracee *tracee)
{
    struct report *report = round->report;
    struct remote_call *remote_call = &report->remote_call;
    const struct remote_target *target = &round->target;
    pid_t tid = tracee->watch.tid;
    if (!injector_suits(&target->injector, tid) ||
        !safe_point_check(target->preview, &target->provider,
                          target->trimmer.module ? &target->trimmer : NULL, round->unwinder,
                          tracee) ||
        !check_filter(round, tid))
        return;
    remote_call->tid = tid;
    struct injection injection;
    if (injection_begin(&injection, &target->injector, tracee))
        report->is_sent = remote_call->task->send(remote_call, target, &injection);
    report->is_final = remote_call->obstacle;
    remote_call->has_returned = injection_end(&injection) && report->is_sent;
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

static bool is_over(const struct report *report)
{
    return report->is_sent || report->is_final;
}

/* A main thread that is wanted gets the first round to itself. */
static bool is_due(const struct round *round, const struct tracee *tracee,
                   enum safe_point_rank rank)
{
    const struct allocator *allocator = round->target.trimmer.allocator;
    if (allocator && allocator->trim.wants_main_thread && round->report->rounds == 1 &&
        tracee->watch.tid != tracee->watch.pid)
        return false;
    return tracee->state == TRACEE_LEFT &&
           safe_point_rank(&round->target.provider, &tracee->watch) == rank;
}

static void try_threads(const struct round *round)
{
    const struct report *report = round->report;
    tracee_list tracees = {0};
    tracee_list_survey(&tracees, report->remote_call.process->pid);
    for (uint64_t end = clock_now() + ROUND; !is_over(report) && clock_now() < end;) {
        for (enum safe_point_rank rank = 0; rank < SAFE_POINT_UNFIT; rank++)
            VECTOR_EACH (tracee, &tracees)
                if (!is_over(report) && is_due(round, tracee, rank))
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

/* A static program exports nothing. */
static uint64_t find_errno_function(const struct malloc_provider *provider,
                                    const struct snapshot *preview)
{
    static const char name[] = "__errno_location";
    struct module *libc = provider->libc ? provider->libc : remote_call_find_musl(preview);
    libc = libc ? libc : provider->module;
    uint64_t exported = libc ? dynamic_export(libc, name) : 0;
    return exported || !libc ? exported : symbols_lookup(libc, name);
}

struct module *remote_call_find_musl(const struct snapshot *preview)
{
    VECTOR_EACH (module, &preview->modules)
        if (dynamic_export(module, "_dl_debug_addr") && dynamic_export(module, "dlopen"))
            return module;
    return NULL;
}

static void run_round(struct report *report)
{
    const struct remote_call *remote_call = &report->remote_call;
    struct round round = {report, .target = {.injector = {.memory_fd = -1}}};
    struct remote_target *target = &round.target;
    error_destroy(
        preview_open_with_swapped(remote_call->process, remote_call->options, &target->preview));
    struct snapshot *preview = target->preview;
    const char *blocker = preview ? remote_call_find_blocker(preview->reader_tid) : NULL;
    if (preview)
        allocators_find_provider(preview, NULL, &target->provider);
    if (!preview || blocker || !remote_call->task->prepare(remote_call, target)) {
        give_up(report, blocker);
        snapshot_destroy(preview);
        return;
    }
    struct runtimes runtimes;
    runtimes_open(preview, &preview->doubts, &runtimes);
    round.unwinder = runtimes_create_unwinder(&runtimes, preview, 0);
    const char *obstacle = injector_init(&target->injector, preview->reader_tid);
    target->injector.has_musl = target->provider.has_musl;
    round.policy =
        (struct stop_policy){report->rounds++ ? LATER_ALLOWED_DELAY : ALLOWED_DELAY,
                             mapping_list_libc_code(&preview->mappings), target->injector.memory_fd,
                             clock_now() - report->began > PATIENCE};
    target->function.errno_function = find_errno_function(&target->provider, preview);
    if (!obstacle && target->function.address && target->function.errno_function)
        try_threads(&round);
    else if (report->start_checks++ < REMOTE_CALL_START_CHECKS)
        clock_sleep(REMOTE_CALL_START_INTERVAL);
    else
        give_up(report, obstacle                   ? obstacle
                        : target->function.address ? "its C library has no __errno_location"
                                                   : "its C library has no dlopen");
    injector_deinit(&target->injector);
    unwinder_destroy(round.unwinder);
    runtimes_close(&runtimes);
    snapshot_destroy(preview);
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
    shared->began = clock_now();
    for (uint64_t deadline = shared->began + SEND_TIMEOUT;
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
    if (report.is_final && !remote_call->obstacle)
        return process_explain_loss(pid);
    if (report.is_refused && !report.is_final)
        return process_explain_refusal(pid);
    return error_create(ERROR_FAILED, "process %d is unchanged: %s", pid,
                        child < 0               ? "whymem cannot start its tracer process"
                        : remote_call->obstacle ? remote_call->obstacle
                                                : remote_call->task->if_no_thread);
}

bool remote_call_has_lost_target(const struct snapshot *preview)
{
    /* An exec first kills the other threads, and replaces the memory only when they are gone. */
    for (unsigned attempt = 0; attempt < 7; clock_sleep(MILLISECOND << attempt++))
        if (!live_is_open(preview->live))
            return true;
    return process_is_ending(preview->pid);
}
