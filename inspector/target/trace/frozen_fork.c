#include "inspector/target/trace/frozen_fork.h"

#include <poll.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "inspector/target/system/budget.h"
#include "inspector/target/system/proc.h"

/* Each page that the target writes while the fork exists is duplicated in the target's cgroup. */
#define MIN_FREE_BYTES (24 * MIB)
enum { WATCH_INTERVAL_MS = 10, REAP_ATTEMPTS = 50 };

static bool has_room(pid_t target, uint64_t needed)
{
    return budget_available("/proc", target) >= needed + MIN_FREE_BYTES;
}

void frozen_fork_init(struct frozen_fork *frozen_fork, const struct hold_request *target,
                      pid_t reader_tid, bool force)
{
    *frozen_fork = (struct frozen_fork){target->pid, target->libc_code, .force = force};
    frozen_fork->obstacle = injector_init(&frozen_fork->injector, reader_tid);
    /* The fork's page tables alone take 1/512 of the resident size. */
    if (!frozen_fork->obstacle &&
        !has_room(target->pid, proc_read_resident_bytes(reader_tid) / 256))
        frozen_fork->obstacle = "too little memory is free for the pages that a fork duplicates";
}

static struct injected_call reap_call(const struct frozen_fork *frozen_fork)
{
    return (struct injected_call){SYS_wait4, {(uint64_t)frozen_fork->own_pid, 0, __WALL | WNOHANG}};
}

static const char *check_thread(const struct frozen_fork *frozen_fork, pid_t tid,
                                const struct injected_call *call)
{
    if (!injector_suits(&frozen_fork->injector, tid))
        return "none of its threads is at a point where it can safely fork";
    enum seccomp_verdict verdict = injector_check(&frozen_fork->injector, tid, call);
    if (verdict == SECCOMP_HIDDEN && !frozen_fork->force)
        return "it has a seccomp filter that could kill it for forking. Checking the filter needs "
               "CAP_SYS_ADMIN. Use --force to go ahead without the check";
    return verdict == SECCOMP_FORBIDS
               ? "its seccomp filter forbids the system calls that a fork needs"
               : NULL;
}

/* Makes the fork the OOM killer's first choice, and makes it die with the tracer. */
static void make_expendable(pid_t pid)
{
    budget_volunteer(pid);
    waitpid(pid, NULL, __WALL);
    ptrace(PTRACE_SETOPTIONS, pid, NULL, (long)PTRACE_O_EXITKILL);
}

bool frozen_fork_make(struct frozen_fork *frozen_fork, struct tracee *tracee)
{
    /* Without an exit signal, the target's wait never sees the fork. CLONE_FILES copies no
     * files. */
    const struct injected_call fork = {SYS_clone, {CLONE_FILES}}, reap = reap_call(frozen_fork);
    if ((frozen_fork->obstacle = check_thread(frozen_fork, tracee->watch.tid, &fork)) ||
        (frozen_fork->obstacle = check_thread(frozen_fork, tracee->watch.tid, &reap)))
        return true;
    struct injection injection;
    int64_t result;
    bool intact = injection_begin(&injection, &frozen_fork->injector, tracee) &&
                  injection_system_call(&injection, &fork, &result);
    intact &= injection_end(&injection);
    frozen_fork->pid = injection.child;
    frozen_fork->made = clock_now();
    frozen_fork->obstacle =
        !intact ? "a signal interrupted the fork"
        : !frozen_fork->pid
            ? "the kernel refused the fork because of a limit on processes or memory"
            : NULL;
    return intact;
}

void frozen_fork_keep(struct frozen_fork *frozen_fork, int socket)
{
    struct proc_status status;
    frozen_fork->own_pid = proc_read_status(frozen_fork->pid, &status) ? status.own_id : 0;
    make_expendable(frozen_fork->pid);
    struct pollfd hangup = {socket, POLLRDHUP, 0};
    while (poll(&hangup, 1, WATCH_INTERVAL_MS) == 0 && has_room(frozen_fork->target, 0))
        continue;
}

/* Returns true once there is nothing more to try. */
static bool reap_with(struct frozen_fork *frozen_fork, struct tracee *tracee, bool is_insistent,
                      uint64_t *pause)
{
    const struct injected_call reap = reap_call(frozen_fork);
    /* The forking thread restarted its wait at the fork, and may be delayed by as much again. */
    uint64_t started = clock_now();
    const struct stop_policy policy = {started - frozen_fork->made + 10 * MILLISECOND,
                                       frozen_fork->libc_code, frozen_fork->injector.memory_fd,
                                       is_insistent};
    bool is_reaped = false;
    if (tracee_hold(tracee, &policy) && !check_thread(frozen_fork, tracee->watch.tid, &reap)) {
        struct injection injection;
        int64_t result;
        is_reaped = injection_begin(&injection, &frozen_fork->injector, tracee) &&
                    injection_system_call(&injection, &reap, &result);
        injection_end(&injection);
    }
    *pause += tracee->is_seized ? clock_now() - started : 0;
    tracee_release(tracee, &policy);
    return is_reaped || tracee->is_seized;
}

static bool try_to_reap(struct frozen_fork *frozen_fork, bool is_insistent, uint64_t *pause)
{
    tracee_list tracees = {0};
    tracee_list_survey(&tracees, frozen_fork->target);
    bool done = !tracees.count, is_ready = false;
    VECTOR_EACH (tracee, &tracees) {
        /* The target has run since the fork, and may even have called exec. */
        if (!is_ready) {
            injector_deinit(&frozen_fork->injector);
            is_ready = !injector_init(&frozen_fork->injector, tracee->watch.tid);
        }
        done = done || (is_ready && reap_with(frozen_fork, tracee, is_insistent, pause));
    }
    tracee_list_deinit(&tracees);
    return done;
}

uint64_t frozen_fork_end(struct frozen_fork *frozen_fork)
{
    int status = 0;
    kill(frozen_fork->pid, SIGKILL);
    while (waitpid(frozen_fork->pid, &status, __WALL) > 0 && WIFSTOPPED(status))
        continue;
    uint64_t pause = 0;
    /* Another whymem may be holding every thread. */
    for (int attempt = 0; frozen_fork->own_pid && attempt < REAP_ATTEMPTS &&
                          !try_to_reap(frozen_fork, attempt > 0, &pause);
         attempt++)
        clock_sleep((uint64_t)(attempt * attempt) * 30 * MICROSECOND);
    return pause;
}
