#include "inspector/target/trace/hold.h"

#include <sys/ptrace.h>

#include "base/clock.h"

/* A thread that is on its way to stop gets at least this long, however short the pause. */
#define MIN_PATIENCE (200 * MILLISECOND)
#define MAX_PATIENCE (2 * SECOND)

/* The most that the pause grows by, to let threads leave libc. */
#define MAX_DETOUR (10 * MILLISECOND)
/* Likewise, to let the first thread take a signal. */
#define MAX_SIGNAL_WAIT (10 * MILLISECOND)

void hold_init(struct hold *hold, const struct hold_request *request)
{
    *hold = (struct hold){*request, .policy = {.libc_code = request->libc_code, .memory_fd = -1}};
    tracee_list_survey(&hold->tracees, request->pid);
    VECTOR_EACH (tracee, &hold->tracees)
        map_put(&hold->seen, (uint64_t)tracee->watch.tid, 0);
}

size_t hold_count(const struct hold *hold, enum tracee_state state)
{
    size_t count = 0;
    VECTOR_EACH (tracee, &hold->tracees)
        count += tracee->state == state;
    return count;
}

uint64_t hold_pause(const struct hold *hold)
{
    return hold->started ? clock_now() - hold->started : 0;
}

/* One that has exited since the listing may have started another, so it counts as new too. */
static bool add_new_threads(struct hold *hold)
{
    pid_list tids = {0};
    size_t known = hold->tracees.count;
    proc_list(hold->request.pid, &tids);
    VECTOR_EACH (tid, &tids) {
        if (map_get(&hold->seen, (uint64_t)*tid) != MAP_ABSENT)
            continue;
        map_put(&hold->seen, (uint64_t)*tid, 0);
        struct tracee tracee = {.state = TRACEE_LEFT};
        thread_watch_init(&tracee.watch, hold->request.pid, *tid);
        VECTOR_PUSH(&hold->tracees, tracee);
    }
    VECTOR_DEINIT(&tids);
    return hold->tracees.count > known;
}

static bool request_stop(struct hold *hold, struct tracee *tracee)
{
    uint64_t now = clock_now();
    bool is_allowed = tracee_request_stop(tracee, &hold->policy);
    if (tracee->state == TRACEE_STOPPING && !hold->started)
        hold->started = now;
    return is_allowed;
}

/*
 * The kernel gives a signal for the process to a thread that is not stopped. Even one that the
 * process ignores would make a sleeper's call fail, unless the sleeper stops for it.
 */
static void guard_sleepers(struct hold *hold, size_t first)
{
    for (size_t i = first; i < hold->tracees.count; i++) {
        struct tracee *tracee = &hold->tracees.items[i];
        const struct thread_watch *watch = &tracee->watch;
        /* Tracing the first thread lets more signals in, which a transfer might not survive. */
        bool is_worth_it = watch->tid == watch->pid
                               ? watch->class.kind == CALL_TIMED
                               : blocked_call_is_undone(&watch->call, &watch->class);
        if (tracee->state == TRACEE_LEFT && is_worth_it)
            tracee_seize(tracee);
    }
}

/*
 * A thread that is let go takes any pending signal. If that signal has woken a sleeper which has
 * not run yet, the sleeper's call would fail without a stop. Microseconds count here, so this reads
 * as little as it can. Without HAS_SIGNAL, it spares transfers, which a needless stop would cut.
 */
static void stop_running_sleepers(struct hold *hold, bool has_signal)
{
    struct system_call call;
    VECTOR_EACH (tracee, &hold->tracees) {
        const struct call_class *class = &tracee->watch.class;
        bool may_stop = class->kind != CALL_TRANSFER || (has_signal && class->is_resumable);
        if (tracee->state == TRACEE_LEFT && tracee->is_seized && may_stop &&
            !thread_watch_read(&tracee->watch, &call))
            tracee_interrupt(tracee);
    }
}

/* Call this right before a stopped thread is let go while the first thread is still traced. */
static void protect_sleepers(struct hold *hold, const struct tracee *stopped)
{
    if (tracee_has_process_signal(stopped))
        stop_running_sleepers(hold, true);
}

/*
 * The first thread comes last, and is let go first. While it is traced, the kernel no longer drops
 * the signals that the process ignores, and one of them could interrupt another thread's call.
 */
static bool request_stops(struct hold *hold)
{
    for (size_t i = hold->tracees.count; i-- > 0;) {
        if (i == 0 && !hold->request.will_fork)
            guard_sleepers(hold, 1);
        if (hold->tracees.items[i].state == TRACEE_LEFT &&
            !request_stop(hold, &hold->tracees.items[i]))
            return false;
    }
    return true;
}

static void wait_for_stops(struct hold *hold, uint64_t patience)
{
    uint64_t began = clock_now();
    for (bool waiting = true; waiting;) {
        uint64_t waited = clock_now() - began;
        waiting = false;
        VECTOR_EACH (tracee, &hold->tracees) {
            if (tracee->state == TRACEE_STOPPING || tracee->state == TRACEE_STUCK)
                tracee_check(tracee, &hold->policy, waited);
            waiting |= tracee->state == TRACEE_STOPPING && waited < patience;
        }
        if (waiting)
            clock_sleep(20 * MICROSECOND + waited / 32);
    }
}

static uint64_t patience_left(const struct hold *hold)
{
    uint64_t patience = MIN(MAX(hold->request.max_pause / 2, MIN_PATIENCE), MAX_PATIENCE);
    return patience - MIN(patience - MILLISECOND, hold_pause(hold));
}

/*
 * A thread that is stopped inside malloc leaves its arena half changed, which looks like damage or
 * a leak. Such threads run on for a moment. Single steps would be exact, but a tracer that is
 * killed during one leaves the trap flag set, and that kills the target.
 */
static bool detour(struct hold *hold)
{
    VECTOR(size_t) running = {0};
    VECTOR_EACH (tracee, &hold->tracees) {
        if (tracee->state != TRACEE_STOPPED || !tracee->may_go_on || tracee->is_waiting ||
            tracee->is_cut_short || !range_contains(hold->request.libc_code, tracee->pc))
            continue;
        if (!running.count)
            protect_sleepers(hold, tracee);
        if (ptrace(PTRACE_CONT, tracee->watch.tid, NULL, NULL) == 0) {
            tracee->state = TRACEE_LEFT;
            VECTOR_PUSH(&running, (size_t)(tracee - hold->tracees.items));
        }
    }
    bool any = running.count;
    if (any)
        clock_sleep(10 * MICROSECOND);
    VECTOR_EACH (index, &running)
        request_stop(hold, &hold->tracees.items[*index]);
    VECTOR_DEINIT(&running);
    return any;
}

bool hold_stop(struct hold *hold)
{
    const struct hold_request *request = &hold->request;
    uint64_t detours_left = request->avoids_libc ? MIN(request->max_pause / 10, MAX_DETOUR) : 0;
    uint64_t deadline = clock_now() + 2 * MAX_PATIENCE;
    /*
     * A timeout may be late by about as much again as the pause makes it anyway. Each thread that
     * wakes makes the copy start over, so this has to grow for the pause to end.
     */
    hold->policy.allowed_delay =
        MIN(request->expected_pause, request->max_pause) + 2 * hold_pause(hold);
    do {
        bool is_allowed = request_stops(hold);
        wait_for_stops(hold, patience_left(hold));
        if (!is_allowed)
            return false;
        uint64_t begun = clock_now();
        while (clock_now() - begun < detours_left && detour(hold))
            wait_for_stops(hold, patience_left(hold));
        uint64_t spent = clock_now() - begun;
        detours_left -= MIN(detours_left, spent);
    } while (clock_now() < deadline && add_new_threads(hold));
    return true;
}

void hold_guard_sleepers(struct hold *hold)
{
    if (hold->started)
        guard_sleepers(hold, 0);
}

pid_t hold_find_woken(struct hold *hold)
{
    pid_t woken = 0;
    VECTOR_EACH (tracee, &hold->tracees) {
        if (tracee->state == TRACEE_LEFT && tracee->is_seized)
            tracee_check(tracee, &hold->policy, 0);
        else if (tracee->state != TRACEE_LEFT)
            continue;
        if (tracee->state != TRACEE_LEFT || thread_watch_update(&tracee->watch))
            woken = tracee->watch.tid;
    }
    return woken;
}

/* Without the stop, the kernel would have given a signal for the process to its first thread. */
static void release_first_thread(struct hold *hold)
{
    struct tracee *first = NULL;
    VECTOR_EACH (tracee, &hold->tracees)
        first = tracee->watch.tid == hold->request.pid ? tracee : first;
    if (hold->tracees.count < 2 || !first || first->state != TRACEE_STOPPED)
        return;
    protect_sleepers(hold, first);
    tracee_release(first, &hold->policy);
    stop_running_sleepers(hold, false);
    struct proc_status status;
    for (uint64_t end = clock_now() + MAX_SIGNAL_WAIT;
         first->may_go_on && proc_read_status(first->watch.tid, &status) &&
         status.has_process_signal && clock_now() < end;)
        clock_sleep(20 * MICROSECOND);
}

/* A signal may have woken one that has not run yet. It would not stop once the tracer is gone. */
static void stop_woken_sleepers(struct hold *hold)
{
    VECTOR_EACH (tracee, &hold->tracees)
        if (tracee->state == TRACEE_LEFT && tracee->is_seized &&
            thread_watch_update(&tracee->watch))
            request_stop(hold, tracee);
}

uint64_t hold_release(struct hold *hold)
{
    release_first_thread(hold);
    stop_woken_sleepers(hold);
    VECTOR_EACH (tracee, &hold->tracees)
        tracee_release(tracee, &hold->policy);
    uint64_t pause = hold_pause(hold);
    /* A thread that stops late needs its call repaired too. */
    wait_for_stops(hold, MAX_PATIENCE);
    VECTOR_EACH (tracee, &hold->tracees) {
        if (tracee->state == TRACEE_LEFT && tracee->is_seized)
            tracee_check(tracee, &hold->policy, 0);
        tracee_release(tracee, &hold->policy);
    }
    return pause;
}
