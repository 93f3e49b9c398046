#include "inspector/target/trace/tracer.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "inspector/target/registers.h"
#include "inspector/target/trace/fault_descriptor.h"
#include "inspector/target/trace/frozen_fork.h"

/* The shortest time between two checks of the sleeping threads. */
#define WATCH_INTERVAL MILLISECOND
/* How often to retry the copy for a thread that runs now and then and cannot be stopped. */
enum { MAX_COPY_RETRIES = 3 };

/* What whymem sends to the child. The first two are answered with one byte. */
enum order { ORDER_CHECK, ORDER_START_OVER, ORDER_RELEASE };

struct child {
    const struct tracer *tracer;
    struct hold hold;
    struct fault_descriptor faults;
    unsigned copy_retries;
};

/* Each thread is written as its structure and then its other words; a tid of 0 ends the list. */
static void write_threads(const struct child *child)
{
    FILE *stream = fdopen(dup(child->tracer->threads_fd), "w");
    if (!stream)
        return;
    rewind(stream);
    VECTOR_EACH (tracee, &child->hold.tracees) {
        if (tracee->state == TRACEE_GONE)
            continue;
        struct thread thread = {.tid = tracee->watch.tid};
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

static void read_threads(const struct tracer *tracer, thread_list *threads)
{
    FILE *stream = fdopen(dup(tracer->threads_fd), "r");
    if (!stream)
        return;
    rewind(stream);
    thread_list_deinit(threads);
    for (struct thread thread; fread(&thread, sizeof thread, 1, stream) == 1 && thread.tid;) {
        size_t count = thread.other_words.capacity = thread.other_words.count;
        thread.other_words.items = xcalloc(count, sizeof(uint64_t));
        thread.other_words.count = fread(thread.other_words.items, sizeof(uint64_t), count, stream);
        VECTOR_PUSH(threads, thread);
    }
    fclose(stream);
}

static void send_byte(const struct tracer *tracer, char byte)
{
    send(tracer->socket, &byte, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Returns -1 once the other side has hung up. */
static int receive_byte(const struct tracer *tracer)
{
    unsigned char byte;
    return TEMP_FAILURE_RETRY(recv(tracer->socket, &byte, 1, 0)) == 1 ? byte : -1;
}

static bool has_time_for_copy(const struct child *child)
{
    const struct hold_request *request = &child->hold.request;
    return !child->tracer->report->frozen_fork &&
           hold_pause(&child->hold) + request->expected_pause <= request->max_pause;
}

static void watch_sleepers(struct child *child)
{
    struct tracer_report *report = child->tracer->report;
    size_t asleep = hold_count(&child->hold, TRACEE_LEFT);
    pid_t woken = asleep ? hold_find_woken(&child->hold) : 0;
    if (!woken)
        return;
    report->woken = woken;
    if (!has_time_for_copy(child))
        return;
    hold_stop(&child->hold);
    hold_guard_sleepers(&child->hold);
    if (hold_count(&child->hold, TRACEE_LEFT) < asleep)
        report->wants_new_copy = true;
}

static void start_over(struct child *child)
{
    struct tracer_report *report = child->tracer->report;
    report->wants_new_copy = report->wants_new_copy ||
                             (has_time_for_copy(child) && child->copy_retries++ < MAX_COPY_RETRIES);
    if (report->wants_new_copy) {
        report->woken = 0;
        write_threads(child);
    }
}

/* Holds the threads until whymem hangs up or the pause is over. */
static void keep_holding(struct child *child)
{
    const struct tracer *tracer = child->tracer;
    uint64_t max_pause = child->hold.request.max_pause, interval = WATCH_INTERVAL;
    for (uint64_t pause; (pause = hold_pause(&child->hold)) < max_pause;) {
        struct timespec timeout = clock_timespec(
            tracer->report->has_sleepers ? MIN(interval, max_pause - pause) : max_pause - pause);
        struct pollfd orders = {tracer->socket, POLLIN, 0};
        bool has_order = ppoll(&orders, 1, &timeout, NULL) > 0;
        int order = has_order ? receive_byte(tracer) : ORDER_CHECK;
        if (order != ORDER_CHECK && order != ORDER_START_OVER)
            return;
        /* Watching takes at most a tenth of a core from the copy. */
        uint64_t began = clock_now();
        watch_sleepers(child);
        interval = MIN(MAX(WATCH_INTERVAL, 10 * (clock_now() - began)), 2 * interval);
        if (order == ORDER_START_OVER) {
            start_over(child);
            send_byte(tracer, atomic_exchange(&tracer->report->wants_new_copy, false));
        } else if (has_order) {
            send_byte(tracer, 0);
        }
    }
}

/* Returns false if the fork is unusable, or if a thread is still restoring itself after it. */
static bool make_frozen_fork(struct hold *hold, struct frozen_fork *frozen_fork)
{
    /* A seized thread would stop when it woke, and stay stopped as long as the tracer lives. */
    frozen_fork->obstacle = "one of its threads is in uninterruptible sleep";
    VECTOR_EACH (tracee, &hold->tracees)
        if (tracee->is_seized && tracee->state != TRACEE_STOPPED && tracee->state != TRACEE_GONE)
            return tracee->state != TRACEE_LEFT;
    bool intact = true;
    frozen_fork->obstacle =
        hold_count(hold, TRACEE_STOPPED)
            ? "it is stopped already"
            : "each of its threads is in a system call that the fork would cut short";
    VECTOR_EACH (tracee, &hold->tracees)
        if (intact && !frozen_fork->pid && tracee->state == TRACEE_STOPPED && tracee->may_go_on)
            intact = frozen_fork_make(frozen_fork, tracee);
    return intact && !(frozen_fork->pid && hold_find_woken(hold));
}

static enum tracer_outcome stop_threads(struct child *child, const struct tracer_request *request,
                                        struct frozen_fork *frozen_fork)
{
    struct hold *hold = &child->hold;
    hold_init(hold, &request->hold);
    if (!hold_stop(hold))
        return TRACER_REFUSED;
    if (hold_count(hold, TRACEE_GONE) == hold->tracees.count)
        return TRACER_GONE;
    write_threads(child);
    if (request->fork_reader_tid && !frozen_fork->obstacle && !make_frozen_fork(hold, frozen_fork))
        return TRACER_DISTURBED;
    if (request->faults_reader_tid && !fault_descriptor_make(&child->faults, hold))
        return TRACER_DISTURBED;
    if (!frozen_fork->pid)
        hold_guard_sleepers(hold);
    return TRACER_STOPPED;
}

static _Noreturn void run_child(const struct tracer *tracer, const struct tracer_request *request)
{
    struct tracer_report *report = tracer->report;
    struct child child = {
        .tracer = tracer,
        .faults = {.fd = -1, .obstacle = "signals kept interrupting its call to userfaultfd"}};
    struct frozen_fork frozen_fork = {0};
    tracee_prepare_tracer();
    if (request->fork_reader_tid)
        frozen_fork_init(&frozen_fork, &request->hold, request->fork_reader_tid, request->force);
    if (request->faults_reader_tid)
        fault_descriptor_init(&child.faults, request->faults_reader_tid, request->force);
    report->outcome = stop_threads(&child, request, &frozen_fork);
    report->faults_fd = child.faults.fd;
    report->faults_obstacle = child.faults.obstacle;
    report->frozen_fork = frozen_fork.pid;
    report->frozen_fork_obstacle = frozen_fork.obstacle;
    report->has_sleepers = hold_count(&child.hold, TRACEE_LEFT);
    report->is_holding = report->outcome == TRACER_STOPPED;
    send_byte(tracer, 0);
    if (report->is_holding)
        keep_holding(&child);
    report->is_holding = false;
    shutdown(tracer->socket, SHUT_WR);
    report->pause = hold_release(&child.hold);
    tracee_list_deinit(&child.hold.tracees);
    if (frozen_fork.pid) {
        frozen_fork_keep(&frozen_fork, tracer->socket);
        report->pause += frozen_fork_end(&frozen_fork);
    }
    _exit(0);
}

struct error *tracer_stop(struct tracer *tracer, const struct tracer_request *request,
                          enum tracer_outcome *outcome, thread_list *threads)
{
    int sockets[2] = {-1, -1}, threads_fd = memfd_create("threads", MFD_CLOEXEC);
    struct tracer_report *report =
        mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = -1;
    if (threads_fd >= 0 && report != MAP_FAILED &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0) {
        report->outcome = TRACER_DISTURBED;
        child = fork();
    }
    if (child == 0) {
        close(sockets[0]);
        run_child(&(struct tracer){0, sockets[1], threads_fd, report}, request);
    }
    const char *failure = strerror(errno);
    cleanup_close(&sockets[1]);
    if (child < 0) {
        cleanup_close(&sockets[0]);
        cleanup_close(&threads_fd);
        munmap(report, sizeof *report);
        return error_create(ERROR_FAILED,
                            "cannot start the tracer process that stops the target: %s. Use "
                            "--max-pause 0, which needs no tracer",
                            failure);
    }
    *tracer = (struct tracer){child, sockets[0], threads_fd, report};
    *outcome = receive_byte(tracer) < 0 ? TRACER_DISTURBED : report->outcome;
    read_threads(tracer, threads);
    return NULL;
}

static int ask(const struct tracer *tracer, enum order order)
{
    send_byte(tracer, (char)order);
    return receive_byte(tracer);
}

bool tracer_holds(const struct tracer *tracer)
{
    /* A child that was killed leaves its flag set, but hangs up. */
    struct pollfd hangup = {tracer->socket, POLLRDHUP, 0};
    if (!tracer->child || (tracer->report->has_sleepers && ask(tracer, ORDER_CHECK) < 0))
        return false;
    /* The flags vouch for a copy only if they are read after it. An atomic load does not ensure
     * that. */
    atomic_thread_fence(memory_order_acquire);
    return tracer->report->is_holding && !tracer->report->woken && poll(&hangup, 1, 0) <= 0;
}

bool tracer_start_over(const struct tracer *tracer, thread_list *threads)
{
    int answer = tracer->child ? ask(tracer, ORDER_START_OVER) : 0;
    if (answer > 0)
        read_threads(tracer, threads);
    /* A copy that was abandoned is made again even if the pause is over. */
    return answer < 0 ? atomic_exchange(&tracer->report->wants_new_copy, false) : answer;
}

pid_t tracer_frozen_fork(const struct tracer *tracer, const char **obstacle)
{
    *obstacle = tracer->child ? tracer->report->frozen_fork_obstacle : "it could not be stopped";
    return tracer->child ? tracer->report->frozen_fork : 0;
}

int tracer_fault_descriptor(const struct tracer *tracer, const char **obstacle)
{
    *obstacle = tracer->child ? tracer->report->faults_obstacle : "it could not be stopped";
    int fd = *obstacle ? -1 : fault_descriptor_take(tracer->child, tracer->report->faults_fd);
    if (fd < 0 && !*obstacle)
        *obstacle = "--max-pause is too short to make a userfaultfd";
    return fd;
}

void tracer_release(const struct tracer *tracer)
{
    send_byte(tracer, ORDER_RELEASE);
}

uint64_t tracer_resume(struct tracer *tracer)
{
    close(tracer->socket);
    close(tracer->threads_fd);
    while (waitpid(tracer->child, NULL, 0) < 0 && errno == EINTR)
        continue;
    uint64_t pause = tracer->report->pause;
    munmap(tracer->report, sizeof *tracer->report);
    *tracer = (struct tracer){0};
    return pause;
}
