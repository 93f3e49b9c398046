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

void twin_init(struct twin *twin, pid_t target, pid_t reader_tid, bool force)
{
    *twin = (struct twin){.target = target, .force = force};
    twin->obstacle = injector_init(&twin->injector, reader_tid);
    /* Its page tables alone take a 512th. */
    if (!twin->obstacle && !has_room(target, proc_read_resident_bytes(reader_tid) / 256))
        twin->obstacle = "too little memory is free for the pages that a fork duplicates";
}

static struct injection reaping(const struct twin *twin)
{
    return (struct injection){
        SYS_wait4, {(uint64_t)twin->own_pid, 0, __WALL | WNOHANG}, .result = 0};
}

static const char *check_thread(const struct twin *twin, pid_t tid,
                                const struct injection *injection)
{
    if (!injector_suits(&twin->injector, tid))
        return "none of its threads is at a point where it can safely make the call";
    enum seccomp_verdict verdict = injector_check(&twin->injector, tid, injection);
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

bool twin_make(struct twin *twin, pid_t tid, int *signal)
{
    /* No exit signal, so the target's own wait never sees it. Shared files, so it holds none open.
     */
    struct injection fork = {SYS_clone, {CLONE_FILES}, .makes_child = true}, reap = reaping(twin);
    if ((twin->obstacle = check_thread(twin, tid, &fork)) ||
        (twin->obstacle = check_thread(twin, tid, &reap)))
        return true;
    bool intact = injector_run(&twin->injector, tid, &fork);
    *signal = fork.signal;
    twin->pid = fork.child;
    twin->obstacle = !intact ? "a signal disturbed the fork"
                     : !fork.child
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
static bool reap_with(struct twin *twin, pid_t tid, uint64_t *pause)
{
    struct injection reap = reaping(twin);
    uint64_t started = clock_now();
    enum injector_hold hold = injector_hold(tid, &reap.signal);
    if (hold == HOLD_REFUSED || hold == HOLD_PENDING)
        return hold == HOLD_PENDING;
    bool tried = hold == HOLD_FREE && !check_thread(twin, tid, &reap);
    if (tried)
        injector_run(&twin->injector, tid, &reap);
    ptrace(PTRACE_DETACH, tid, NULL, (long)reap.signal);
    *pause += clock_now() - started;
    return tried;
}

uint64_t twin_end(struct twin *twin)
{
    int status = 0;
    kill(twin->pid, SIGKILL);
    while (waitpid(twin->pid, &status, __WALL) > 0 && WIFSTOPPED(status))
        continue;
    uint64_t pause = 0;
    pid_list tids = {0};
    bool done = !twin->own_pid;
    /* The target has run since, and may even have called exec. */
    for (int attempt = 0; attempt < REAP_ATTEMPTS && !done; attempt++) {
        /* Another whymem may be holding every thread. */
        clock_sleep((uint64_t)(attempt * attempt) * 30 * MICROSECOND);
        proc_list(twin->target, &tids);
        pid_t tid = tids.count ? tids.items[(size_t)attempt % tids.count] : 0;
        injector_deinit(&twin->injector);
        done = !tid || (!injector_init(&twin->injector, tid) && reap_with(twin, tid, &pause));
    }
    VECTOR_DEINIT(&tids);
    return pause;
}
