#include "inspector/target/twin.h"

#include <poll.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "inspector/target/budget.h"
#include "inspector/target/proc.h"

/* Each page that the target rewrites meanwhile is duplicated in its cgroup. */
#define LEAST_ROOM (24 * MIB)
enum { WATCH_INTERVAL_MS = 10, REAP_ATTEMPTS = 50 };

static bool has_room(pid_t target, uint64_t needed)
{
    return budget_available("/proc", target) >= needed + LEAST_ROOM;
}

void twin_init(struct twin *twin, const struct hold_request *target, pid_t reader_tid, bool force)
{
    *twin = (struct twin){target->pid, target->libc_code, .force = force};
    twin->obstacle = injector_init(&twin->injector, reader_tid);
    /* Its page tables alone take a 512th. */
    if (!twin->obstacle && !has_room(target->pid, proc_read_resident_bytes(reader_tid) / 256))
        twin->obstacle = "too little memory is free for the pages that a fork duplicates";
}

static struct injected_call reaping(const struct twin *twin)
{
    return (struct injected_call){SYS_wait4, {(uint64_t)twin->own_pid, 0, __WALL | WNOHANG}};
}

static const char *check_thread(const struct twin *twin, pid_t tid,
                                const struct injected_call *call)
{
    if (!injector_suits(&twin->injector, tid))
        return "none of its threads is at a point where it can safely make the call";
    enum seccomp_verdict verdict = injector_check(&twin->injector, tid, call);
    if (verdict == SECCOMP_HIDDEN && !twin->force)
        return "it has a seccomp filter that could kill it for the fork, and checking that needs "
               "CAP_SYS_ADMIN. --force goes ahead unchecked";
    return verdict == SECCOMP_FORBIDS ? "its seccomp filter forbids the calls that a fork needs"
                                      : NULL;
}

/* If memory does run out, the kernel takes the twin first. And it dies with the tracer. */
static void secure(pid_t pid)
{
    budget_volunteer(pid);
    waitpid(pid, NULL, __WALL);
    ptrace(PTRACE_SETOPTIONS, pid, NULL, (long)PTRACE_O_EXITKILL);
}

bool twin_make(struct twin *twin, struct tracee *tracee)
{
    /* With no exit signal, the target's own wait never sees it. It holds no files of its own. */
    const struct injected_call fork = {SYS_clone, {CLONE_FILES}}, reap = reaping(twin);
    if ((twin->obstacle = check_thread(twin, tracee->watch.tid, &fork)) ||
        (twin->obstacle = check_thread(twin, tracee->watch.tid, &reap)))
        return true;
    struct injection injection;
    int64_t result;
    bool intact = injection_begin(&injection, &twin->injector, tracee) &&
                  injection_system_call(&injection, &fork, &result);
    intact &= injection_end(&injection);
    twin->pid = injection.child;
    twin->made = clock_now();
    twin->obstacle = !intact ? "a signal disturbed the fork"
                     : !twin->pid
                         ? "the kernel refused the fork, for a limit on processes or memory"
                         : NULL;
    return intact;
}

void twin_keep(struct twin *twin, int socket)
{
    struct proc_status status;
    twin->own_pid = proc_read_status(twin->pid, &status) ? status.own_id : 0;
    secure(twin->pid);
    struct pollfd hangup = {socket, POLLRDHUP, 0};
    while (poll(&hangup, 1, WATCH_INTERVAL_MS) == 0 && has_room(twin->target, 0))
        continue;
}

/* Returns true once there is nothing more to try. */
static bool reap_with(struct twin *twin, struct tracee *tracee, uint64_t *pause)
{
    const struct injected_call reap = reaping(twin);
    /* The thread that forked began its wait again then, and may lose as much once more. */
    uint64_t started = clock_now();
    const struct stop_policy policy = {started - twin->made + 10 * MILLISECOND, twin->libc_code,
                                       twin->injector.memory_fd, .is_insistent = true};
    bool is_reaped = false;
    if (tracee_hold(tracee, &policy) && !check_thread(twin, tracee->watch.tid, &reap)) {
        struct injection injection;
        int64_t result;
        is_reaped = injection_begin(&injection, &twin->injector, tracee) &&
                    injection_system_call(&injection, &reap, &result);
        injection_end(&injection);
    }
    *pause += tracee->is_seized ? clock_now() - started : 0;
    tracee_release(tracee, &policy);
    return is_reaped || tracee->is_seized;
}

static bool try_to_reap(struct twin *twin, uint64_t *pause)
{
    tracee_list tracees = {0};
    tracee_list_survey(&tracees, twin->target);
    bool done = !tracees.count, is_ready = false;
    VECTOR_EACH (tracee, &tracees) {
        /* The target has run since the fork, and may even have called exec. */
        if (!is_ready) {
            injector_deinit(&twin->injector);
            is_ready = !injector_init(&twin->injector, tracee->watch.tid);
        }
        done = done || (is_ready && reap_with(twin, tracee, pause));
    }
    tracee_list_deinit(&tracees);
    return done;
}

uint64_t twin_end(struct twin *twin)
{
    int status = 0;
    kill(twin->pid, SIGKILL);
    while (waitpid(twin->pid, &status, __WALL) > 0 && WIFSTOPPED(status))
        continue;
    uint64_t pause = 0;
    /* Another whymem may be holding every thread. */
    for (int attempt = 0; twin->own_pid && attempt < REAP_ATTEMPTS && !try_to_reap(twin, &pause);
         attempt++)
        clock_sleep((uint64_t)(attempt * attempt) * 30 * MICROSECOND);
    return pause;
}
