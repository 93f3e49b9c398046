#include "inspector/target/trace/tracee.h"

#include <errno.h>
#include <setjmp.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "inspector/target/inject/stub.h"
#include "inspector/target/inject/transfer.h"
#include "inspector/target/registers.h"

/* A running thread is looked at for this long, in case it turns out to be in a transfer. */
#define SURVEY_TIME (4 * MILLISECOND)
/* PTRACE_SEIZE is given up at the second tick. */
#define SEIZE_TICK (100 * MILLISECOND)
#define HOLD_PATIENCE (2 * SECOND)
/* After this long, /proc is asked whether a thread that has not stopped ever will. */
#define STUCK_PATIENCE (20 * MILLISECOND)

static sigjmp_buf seize_escape;
static volatile sig_atomic_t is_seizing, seize_ticks;

static void escape_from_seize(int number)
{
    (void)number;
    if (is_seizing && ++seize_ticks > 1)
        siglongjmp(seize_escape, 1);
}

void tracee_prepare_tracer(void)
{
    /* Away from the terminal, Ctrl-Z cannot stop this process while it holds the target. */
    setsid();
    /* `pkill whymem` ends the parent, and this process then lets go in good order. */
    sigset_t blocked;
    sigfillset(&blocked);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGCHLD, SIG_DFL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = escape_from_seize, .sa_flags = SA_NODEFER},
              NULL);
    const struct timeval tick = {.tv_usec = SEIZE_TICK / MICROSECOND};
    setitimer(ITIMER_REAL, &(struct itimerval){tick, tick}, NULL);
    prctl(PR_SET_TIMERSLACK, MICROSECOND);
}

static bool look_at_running(tracee_list *tracees)
{
    bool any = false;
    VECTOR_EACH (tracee, tracees) {
        if (tracee->watch.call.pc || tracee->watch.call_fd < 0)
            continue;
        thread_watch_update(&tracee->watch);
        any = true;
    }
    return any;
}

void tracee_list_survey(tracee_list *tracees, pid_t pid)
{
    pid_list tids = {0};
    proc_list(pid, &tids);
    VECTOR_EACH (tid, &tids) {
        struct tracee tracee = {.state = TRACEE_LEFT};
        thread_watch_init(&tracee.watch, pid, *tid);
        VECTOR_PUSH(tracees, tracee);
    }
    VECTOR_DEINIT(&tids);
    for (uint64_t end = clock_now() + SURVEY_TIME; look_at_running(tracees) && clock_now() < end;)
        clock_sleep(50 * MICROSECOND);
    struct processor_clocks clocks = {0};
    VECTOR_EACH (tracee, tracees)
        if (tracee->watch.is_blocked && tracee->watch.class.kind == CALL_TIMED)
            sleep_time_narrow(&clocks, tracee->watch.tid, &tracee->watch.began);
}

void tracee_list_deinit(tracee_list *tracees)
{
    VECTOR_EACH (tracee, tracees)
        thread_watch_deinit(&tracee->watch);
    VECTOR_DEINIT(tracees);
}

static bool is_gone(pid_t tid, struct proc_status *status)
{
    return !proc_read_status(tid, status) || !status->has_memory;
}

/*
 * PTRACE_SEIZE waits for an exec, which in turn waits for the tracer to reap the threads that it
 * has killed. Only a jump out of a signal handler breaks that deadlock.
 */
static bool seize_in_time(pid_t tid)
{
    sigset_t alarm;
    volatile int cause = ETIMEDOUT;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    if (!sigsetjmp(seize_escape, false)) {
        seize_ticks = 0;
        is_seizing = true;
        cause = ptrace(PTRACE_SEIZE, tid, NULL, (long)PTRACE_O_TRACESYSGOOD) == 0 ? 0 : errno;
    }
    is_seizing = false;
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    errno = cause;
    return !cause;
}

bool tracee_seize(struct tracee *tracee)
{
    struct proc_status status;
    if (tracee->is_seized || (tracee->is_seized = seize_in_time(tracee->watch.tid)))
        return true;
    int cause = errno;
    if (cause == ESRCH || (cause == EPERM && is_gone(tracee->watch.tid, &status)))
        tracee->state = TRACEE_GONE;
    errno = cause;
    return tracee->state == TRACEE_GONE;
}

void tracee_interrupt(struct tracee *tracee)
{
    ptrace(PTRACE_INTERRUPT, tracee->watch.tid, NULL, NULL);
    tracee->state = TRACEE_STOPPING;
}

bool tracee_request_stop(struct tracee *tracee, const struct stop_policy *policy)
{
    thread_watch_update(&tracee->watch);
    if (!thread_watch_allows_stop(&tracee->watch, policy))
        return true;
    if (!tracee_seize(tracee))
        return false;
    if (tracee->state != TRACEE_GONE)
        tracee_interrupt(tracee);
    return true;
}

bool tracee_has_process_signal(const struct tracee *tracee)
{
    struct __ptrace_peeksiginfo_args first = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    siginfo_t pending;
    return ptrace(PTRACE_PEEKSIGINFO, tracee->watch.tid, &first, &pending) > 0;
}

/* Gives the call what is left of its timeout, which is never too little. */
static void shorten(const struct thread_watch *watch, const struct stop_policy *policy)
{
    const struct call_class *class = &watch->class;
    uint64_t left = class->timeout - MIN(class->timeout, clock_now() - watch->began.end);
    uint64_t value = (left + MILLISECOND - 1) / MILLISECOND;
    if (class->timeout_form == TIMEOUT_TIMESPEC) {
        /* Only a signal handler would use this part of the stack, and that ends the call. */
        struct timespec time = clock_timespec(left);
        value = watch->call.sp - MAX(processor_native()->red_zone_bytes, STUB_SPARED_BYTES) -
                sizeof time;
        if (pwrite(policy->memory_fd, &time, sizeof time, (off_t)value) != sizeof time)
            return;
    }
    tracee_set_argument(watch->tid, class->timeout_argument, value);
}

static bool read_timeout(struct thread_watch *watch, const struct stop_policy *policy)
{
    struct call_class *class = &watch->class;
    struct timespec time;
    if (class->timeout_form != TIMEOUT_TIMESPEC)
        return true;
    if (pread(policy->memory_fd, &time, sizeof time,
              (off_t)watch->call.arguments[class->timeout_argument]) != sizeof time ||
        (uint64_t)time.tv_sec >= UINT64_MAX / SECOND)
        return false;
    class->timeout = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
    return true;
}

/*
 * Has the kernel make an interrupted call again, under its own number. If a signal handler runs
 * first, the call still fails with EINTR, as it would have without the stop.
 */
static void repair_call(struct tracee *tracee, const struct stop_policy *policy)
{
    struct thread_watch *watch = &tracee->watch;
    struct system_call call = {.number = -1};
    int64_t result = 0;
    tracee_read_call(tracee, &call, &result);
    tracee->restart = 0;
    tracee->pc = call.pc;
    tracee->is_waiting = call.number >= 0 && (result == -EINTR || result_is_restart(result));
    /* A call that SIGSTOP has interrupted is none of whymem's business. */
    if (!tracee->may_go_on && !tracee->signal)
        return;
    if (transfer_is_short(watch->tid, &call, result)) {
        thread_watch_adopt(watch, &call);
        tracee->is_cut_short = watch->class.is_resumable;
    }
    if (!tracee->is_waiting)
        return;
    thread_watch_adopt(watch, &call);
    bool needs_repair = result == -EINTR
                            ? blocked_call_is_undone(&call, &watch->class)
                            : result == RESULT_RESTART_BY_KERNEL && !watch->class.is_kept_by_kernel;
    if (!needs_repair)
        return;
    tracee_undo_call(tracee);
    if ((tracee->is_shortened =
             thread_watch_can_shorten(watch, policy) && read_timeout(watch, policy)))
        thread_watch_confirm_start(watch);
    tracee_confirm_restart(tracee);
}

static void note_stop(struct tracee *tracee, const siginfo_t *stop)
{
    bool is_event = stop->si_code >> 8 > 0 || stop->si_code == TRACEE_SYSCALL_STOP;
    tracee->state = TRACEE_STOPPED;
    tracee->signal = is_event ? 0 : stop->si_signo;
    tracee->may_go_on = stop->si_code == (PTRACE_EVENT_STOP << 8 | SIGTRAP);
}

void tracee_check(struct tracee *tracee, const struct stop_policy *policy, uint64_t waited)
{
    siginfo_t stop;
    struct proc_status status;
    if (ptrace(PTRACE_GETSIGINFO, tracee->watch.tid, NULL, &stop) == 0) {
        note_stop(tracee, &stop);
        repair_call(tracee, policy);
    } else if (waited > MILLISECOND && is_gone(tracee->watch.tid, &status)) {
        tracee->state = TRACEE_GONE;
    } else if (waited > MILLISECOND && status.tracer != getpid()) {
        _exit(0); /* another thread has called exec, and taken this one's id */
    } else if (waited > STUCK_PATIENCE && status.state == 'D') {
        tracee->state = TRACEE_STUCK;
    }
}

/* The kernel sends SIGCHLD for each stop of a tracee. */
static void wait_for_any_stop(void)
{
    sigset_t child;
    struct timespec limit = clock_timespec(MILLISECOND);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigtimedwait(&child, NULL, &limit);
}

static bool await_stop(pid_t tid, uint64_t patience, siginfo_t *stop)
{
    struct proc_status status;
    for (uint64_t started = clock_now(), waited = 0; waited < patience;
         waited = clock_now() - started) {
        wait_for_any_stop();
        if (ptrace(PTRACE_GETSIGINFO, tid, NULL, stop) == 0)
            return true;
        if (waited > MILLISECOND && (is_gone(tid, &status) || status.tracer != getpid()))
            break;
    }
    return false;
}

int tracee_run(struct tracee *tracee, enum __ptrace_request request, uint64_t patience,
               struct user_regs_struct *registers)
{
    siginfo_t stop;
    if (ptrace(request, tracee->watch.tid, NULL, (long)tracee->signal) != 0)
        return 0;
    tracee->state = TRACEE_STOPPING;
    if (!await_stop(tracee->watch.tid, patience, &stop))
        return 0;
    note_stop(tracee, &stop);
    if (!registers_get_general(tracee->watch.tid, registers))
        return 0;
    return tracee->signal ? -1 : stop.si_code;
}

bool tracee_hold(struct tracee *tracee, const struct stop_policy *policy)
{
    errno = 0;
    if (!tracee_request_stop(tracee, policy))
        return false;
    for (uint64_t started = clock_now(), waited = 0;
         tracee->state == TRACEE_STOPPING && waited < HOLD_PATIENCE;
         waited = clock_now() - started) {
        wait_for_any_stop();
        tracee_check(tracee, policy, waited);
    }
    errno = 0;
    return tracee->state == TRACEE_STOPPED && tracee->may_go_on;
}

void tracee_release(struct tracee *tracee, const struct stop_policy *policy)
{
    if (tracee->state != TRACEE_STOPPED)
        return;
    if (tracee->is_shortened)
        shorten(&tracee->watch, policy);
    if (tracee->is_cut_short)
        tracee_resume_transfer(tracee);
    if (ptrace(PTRACE_DETACH, tracee->watch.tid, NULL, (long)tracee->signal) != 0) {
        /* It has been killed. If an exec did that, the exec waits until the tracer reaps it. */
        if (tracee->watch.tid != tracee->watch.pid)
            waitpid(tracee->watch.tid, NULL, __WALL);
        tracee->state = TRACEE_GONE;
        return;
    }
    tracee->state = TRACEE_LEFT;
    tracee->is_seized = tracee->is_shortened = tracee->is_cut_short = false;
}
