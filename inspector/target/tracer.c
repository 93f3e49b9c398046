#include "inspector/target/tracer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/map.h"
#include "inspector/target/proc.h"
#include "inspector/target/registers.h"
#include "inspector/target/twin.h"

/* A thread that is on its way to stop gets at least this long, however short the pause. */
#define MIN_PATIENCE (200 * MILLISECOND)
#define MAX_PATIENCE (2 * SECOND)
/* After this long, /proc is asked whether a thread that has not stopped ever will. */
#define SLEEPER_PATIENCE (20 * MILLISECOND)

/* The most that the pause grows by, to let threads leave the avoided code. */
#define MAX_DETOUR (10 * MILLISECOND)

struct tracer_report {
    atomic_bool holding;
    enum tracer_outcome outcome;
    uint64_t pause;
    pid_t twin;
    const char *twin_obstacle; /* a literal, which is at the same address in both processes */
};

struct tracee {
    pid_t tid;
    enum { TRACEE_RUNNING, TRACEE_STOPPED, TRACEE_ASLEEP, TRACEE_GONE } state;
    int signal;      /* that it stopped to receive, and must still get */
    bool may_go_on;  /* nothing but the tracer has stopped it */
    bool is_settled; /* it needs no detour */
};

/* The child's state. */
struct hold {
    struct tracer_request request;
    int socket;
    uint64_t started;
    VECTOR(struct tracee) tracees;
    struct map seen;
};

static bool is_gone(pid_t tid, struct proc_status *status)
{
    return !proc_read_status(tid, status) || !status->has_memory;
}

/*
 * PTRACE_SEIZE waits for an exec, which in turn waits for the tracer to reap the threads that it
 * has killed. SIGALRM breaks that deadlock by ending the tracer.
 */
static void set_watchdog(uint64_t duration)
{
    struct itimerval timer = {.it_value.tv_usec = (suseconds_t)(duration / MICROSECOND)};
    setitimer(ITIMER_REAL, &timer, NULL);
}

/* Returns how many threads are new, or -1 if the kernel refuses one. */
static int seize_new_threads(struct hold *hold)
{
    pid_list tids = {0};
    proc_list(hold->request.pid, &tids);
    if (!hold->started)
        hold->started = clock_now();
    int added = 0;
    for (size_t i = 0; i < tids.count && added >= 0; i++) {
        pid_t tid = tids.items[i];
        struct proc_status status;
        if (map_get(&hold->seen, (uint64_t)tid) != MAP_ABSENT)
            continue;
        map_put(&hold->seen, (uint64_t)tid, 0);
        /* One that has exited since the listing may have started another, so it counts as new. */
        added++;
        set_watchdog(MIN_PATIENCE);
        if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) == 0) {
            ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
            VECTOR_PUSH(&hold->tracees, (struct tracee){tid, .state = TRACEE_RUNNING});
        } else if (errno != ESRCH && !is_gone(tid, &status)) {
            added = -1;
        }
    }
    set_watchdog(0);
    VECTOR_DEINIT(&tids);
    return added;
}

/*
 * This never calls wait. Waiting would take a stop's signal out of the kernel's hands, and it would
 * be lost if the tracer were killed before detaching.
 */
static void check_tracee(struct tracee *tracee, uint64_t waited)
{
    siginfo_t info;
    struct proc_status status;
    if (ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) == 0) {
        tracee->state = TRACEE_STOPPED;
        tracee->signal = info.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_signo;
        tracee->may_go_on = info.si_code == (PTRACE_EVENT_STOP << 8 | SIGTRAP);
    } else if (waited > MILLISECOND && is_gone(tracee->tid, &status)) {
        tracee->state = TRACEE_GONE;
    } else if (waited > MILLISECOND && status.tracer != getpid()) {
        _exit(0); /* another thread has called exec, and taken this one's id */
    } else if (waited > SLEEPER_PATIENCE && status.state == 'D') {
        tracee->state = TRACEE_ASLEEP;
    }
}

static void wait_for_stops(struct hold *hold)
{
    uint64_t patience = MIN(MAX(hold->request.max_pause / 2, MIN_PATIENCE), MAX_PATIENCE);
    for (bool waiting = true; waiting;) {
        uint64_t waited = clock_now() - hold->started;
        waiting = false;
        VECTOR_EACH (tracee, &hold->tracees) {
            if (tracee->state == TRACEE_RUNNING || tracee->state == TRACEE_ASLEEP)
                check_tracee(tracee, waited);
            waiting |= tracee->state == TRACEE_RUNNING && waited < patience;
        }
        if (waiting)
            clock_sleep(20 * MICROSECOND + waited / 32);
    }
}

/*
 * A thread that is stopped inside malloc leaves its arena half changed, which looks like damage or
 * a leak. Such threads run on for a moment. Single steps would be exact, but a tracer that is
 * killed during one leaves the trap flag set, and that kills the target.
 */
static bool detour(struct hold *hold)
{
    bool any = false;
    VECTOR_EACH (tracee, &hold->tracees) {
        if (tracee->state != TRACEE_STOPPED || !tracee->may_go_on || tracee->is_settled)
            continue;
        tracee->is_settled = !registers_busy_in(tracee->tid, hold->request.avoided_code);
        if (!tracee->is_settled && ptrace(PTRACE_CONT, tracee->tid, NULL, NULL) == 0) {
            tracee->state = TRACEE_RUNNING;
            any = true;
        }
    }
    if (!any)
        return false;
    clock_sleep(10 * MICROSECOND);
    VECTOR_EACH (tracee, &hold->tracees)
        if (tracee->state == TRACEE_RUNNING)
            ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    return true;
}

static enum tracer_outcome stop_all(struct hold *hold)
{
    uint64_t detours_left =
        range_size(hold->request.avoided_code) ? MIN(hold->request.max_pause / 10, MAX_DETOUR) : 0;
    int added;
    while ((added = seize_new_threads(hold)) > 0 &&
           clock_now() - hold->started < 2 * MAX_PATIENCE) {
        wait_for_stops(hold);
        uint64_t begun = clock_now();
        while (clock_now() - begun < detours_left && detour(hold))
            wait_for_stops(hold);
        uint64_t spent = clock_now() - begun;
        detours_left -= MIN(detours_left, spent);
    }
    if (added < 0)
        return TRACER_REFUSED;
    VECTOR_EACH (tracee, &hold->tracees)
        if (tracee->state != TRACEE_GONE)
            return TRACER_STOPPED;
    return TRACER_GONE;
}

/* Each thread goes as its structure and then its other words; a tid of 0 ends the list. */
static void send_threads(const struct hold *hold, FILE *stream)
{
    VECTOR_EACH (tracee, &hold->tracees) {
        if (tracee->state == TRACEE_GONE)
            continue;
        struct thread thread = {.tid = tracee->tid};
        if (tracee->state == TRACEE_STOPPED)
            registers_fetch(&thread);
        fwrite(&thread, sizeof thread, 1, stream);
        if (thread.other_words.count)
            fwrite(thread.other_words.items, sizeof(uint64_t), thread.other_words.count, stream);
        VECTOR_DEINIT(&thread.other_words);
    }
    fwrite(&(struct thread){0}, sizeof(struct thread), 1, stream);
    fclose(stream);
}

static void receive_threads(int socket, thread_list *threads)
{
    FILE *stream = fdopen(dup(socket), "r");
    struct thread thread;
    while (stream && fread(&thread, sizeof thread, 1, stream) == 1 && thread.tid) {
        size_t count = thread.other_words.capacity = thread.other_words.count;
        thread.other_words.items = xcalloc(count, sizeof(uint64_t));
        thread.other_words.count = fread(thread.other_words.items, sizeof(uint64_t), count, stream);
        VECTOR_PUSH(threads, thread);
    }
    if (stream)
        fclose(stream);
}

/* Sends what the socket takes of *UNSENT, until whymem hangs up or the time is over. */
static void hold_until_deadline(const struct hold *hold, const char *bytes, struct range *unsent)
{
    for (;;) {
        ssize_t sent = send(hold->socket, bytes + unsent->start, range_size(*unsent),
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        unsent->start += (uint64_t)MAX(sent, 0);
        uint64_t elapsed = clock_now() - hold->started;
        struct timespec timeout =
            clock_timespec(hold->request.max_pause - MIN(elapsed, hold->request.max_pause));
        struct pollfd events = {hold->socket, POLLIN | (range_size(*unsent) ? POLLOUT : 0), 0};
        if (ppoll(&events, 1, &timeout, NULL) <= 0 || events.revents != POLLOUT)
            return;
    }
}

/* Returns false if a thread is on its own way back from it, and the others must not wait. */
static bool make_twin(struct hold *hold, struct twin *twin)
{
    /* Such a thread would stop once it woke, and stay stopped as long as the tracer lives. */
    twin->obstacle = "one of its threads is in uninterruptible sleep";
    VECTOR_EACH (tracee, &hold->tracees)
        if (tracee->state != TRACEE_STOPPED && tracee->state != TRACEE_GONE)
            return true;
    bool intact = true;
    twin->obstacle = "it is stopped already";
    VECTOR_EACH (tracee, &hold->tracees)
        if (intact && !twin->pid && tracee->state == TRACEE_STOPPED && tracee->may_go_on)
            intact = twin_make(twin, tracee->tid, &tracee->signal);
    return intact;
}

static _Noreturn void run_child(struct hold *hold, struct tracer_report *report)
{
    const struct tracer_request *request = &hold->request;
    /* Away from the terminal, Ctrl-Z cannot stop this process while it holds the target. */
    setsid();
    signal(SIGALRM, SIG_DFL);
    prctl(PR_SET_TIMERSLACK, MICROSECOND);
    struct twin twin = {0};
    if (request->fork_reader_tid)
        twin_init(&twin, request->pid, request->fork_reader_tid, request->force);
    enum tracer_outcome outcome = stop_all(hold);
    char *bytes = NULL;
    struct range unsent = {0};
    if (outcome == TRACER_STOPPED) {
        send_threads(hold, open_memstream(&bytes, &unsent.end));
        if (request->fork_reader_tid && !twin.obstacle && !make_twin(hold, &twin))
            outcome = TRACER_DISTURBED;
    }
    *report =
        (struct tracer_report){outcome == TRACER_STOPPED, outcome, 0, twin.pid, twin.obstacle};
    if (report->holding)
        hold_until_deadline(hold, bytes, &unsent);
    report->holding = false;
    VECTOR_EACH (tracee, &hold->tracees)
        if (tracee->state == TRACEE_STOPPED)
            ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)tracee->signal);
    report->pause = hold->tracees.count ? clock_now() - hold->started : 0;
    if (range_size(unsent))
        send(hold->socket, bytes + unsent.start, range_size(unsent), MSG_NOSIGNAL);
    if (twin.pid) {
        twin_keep(&twin, hold->socket);
        report->pause += twin_end(&twin);
    }
    _exit(0);
}

struct error *tracer_stop(struct tracer *tracer, const struct tracer_request *request,
                          enum tracer_outcome *outcome, thread_list *threads)
{
    int sockets[2] = {-1, -1};
    struct tracer_report *report =
        mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = -1;
    if (report != MAP_FAILED && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0) {
        report->outcome = TRACER_DISTURBED;
        child = fork();
    }
    if (child == 0) {
        close(sockets[0]);
        run_child(&(struct hold){*request, .socket = sockets[1]}, report);
    }
    const char *failure = strerror(errno);
    cleanup_close(&sockets[1]);
    if (child < 0) {
        cleanup_close(&sockets[0]);
        munmap(report, sizeof *report);
        return error_create(ERROR_FAILED,
                            "cannot start the process that stops the target: %s. With "
                            "--max-pause 0 none is needed",
                            failure);
    }
    *tracer = (struct tracer){child, sockets[0], report};
    receive_threads(tracer->socket, threads);
    *outcome = report->outcome;
    return NULL;
}

bool tracer_holds(const struct tracer *tracer)
{
    /* A child that was killed leaves its flag set, but hangs up. */
    struct pollfd hangup = {tracer->socket, POLLRDHUP, 0};
    return tracer->child && tracer->report->holding && poll(&hangup, 1, 0) <= 0;
}

pid_t tracer_twin(const struct tracer *tracer, const char **obstacle)
{
    *obstacle = tracer->child ? tracer->report->twin_obstacle : "it could not be stopped";
    return tracer->child ? tracer->report->twin : 0;
}

void tracer_release(const struct tracer *tracer)
{
    send(tracer->socket, "", 1, MSG_NOSIGNAL);
}

uint64_t tracer_resume(struct tracer *tracer)
{
    close(tracer->socket);
    while (waitpid(tracer->child, NULL, 0) < 0 && errno == EINTR)
        continue;
    uint64_t pause = tracer->report->pause;
    munmap(tracer->report, sizeof *tracer->report);
    *tracer = (struct tracer){0};
    return pause;
}
