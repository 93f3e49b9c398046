#include "inspector/target/trace/thread_watch.h"

#include <fcntl.h>

#include "base/clock.h"

/*
 * /proc does not say which call a running thread is in. One that was seen in a transfer this
 * recently is taken to be in the middle of one.
 */
#define TRANSFER_MEMORY (50 * MILLISECOND)

bool thread_watch_read(const struct thread_watch *watch, struct system_call *out)
{
    char text[256];
    ssize_t size = pread(watch->call_fd, text, sizeof text - 1, 0);
    text[MAX(size, 0)] = '\0';
    return proc_parse_call(text, out);
}

static bool is_watched_call(const struct thread_watch *watch, const struct system_call *call)
{
    return memcmp(call, &watch->call, sizeof *call) == 0;
}

void thread_watch_adopt(struct thread_watch *watch, const struct system_call *call)
{
    if (is_watched_call(watch, call))
        return;
    watch->call = *call;
    watch->class = blocked_call_classify(watch->pid, watch->tid, call);
    watch->began = (struct range){watch->last_look, clock_now()};
    watch->is_in_call = false;
}

/* A transfer wakes whenever its peer moves, so only its own count shows that it has returned. */
static uint64_t read_progress(struct thread_watch *watch, bool *counts_calls)
{
    struct proc_status status = {0};
    proc_read_status(watch->tid, &status);
    watch->state = status.state;
    AUTO_FREE char *counts =
        watch->class.counter ? file_read_text("/proc/%d/task/%d/io", watch->pid, watch->tid) : NULL;
    *counts_calls = counts;
    return counts ? proc_field_number(counts, watch->class.counter) : status.switches;
}

static bool has_stayed_in_call(struct thread_watch *watch)
{
    bool counts_calls;
    uint64_t progress = read_progress(watch, &counts_calls);
    /* A thread counts a switch when it leaves the processor, so the call had to be read first. */
    if (watch->is_in_call && progress == watch->progress && (counts_calls || watch->is_blocked))
        return true;
    struct system_call again;
    watch->progress = progress;
    watch->is_in_call =
        watch->is_blocked && thread_watch_read(watch, &again) && is_watched_call(watch, &again);
    watch->began = (struct range){watch->last_look, clock_now()};
    return false;
}

bool thread_watch_update(struct thread_watch *watch)
{
    uint64_t now = clock_now();
    struct system_call call;
    if ((watch->is_blocked = thread_watch_read(watch, &call)))
        thread_watch_adopt(watch, &call);
    bool has_stayed = watch->class.kind != CALL_REPEATABLE && has_stayed_in_call(watch);
    if (watch->class.kind == CALL_TRANSFER && (watch->is_blocked || has_stayed))
        watch->last_transfer = now;
    watch->last_look = now;
    return !has_stayed;
}

void thread_watch_init(struct thread_watch *watch, pid_t pid, pid_t tid)
{
    AUTO_FREE char *path = format_text("/proc/%d/task/%d/syscall", pid, tid);
    *watch = (struct thread_watch){pid, tid, .call_fd = open(path, O_RDONLY | O_CLOEXEC)};
    thread_watch_update(watch);
    /* A wait is no older than its timeout, and the kernel's slack on that is at most 0.5%. */
    uint64_t timeout = watch->class.timeout + watch->class.timeout / 200;
    watch->began.start = timeout ? watch->last_look - MIN(watch->last_look, timeout) : 0;
}

void thread_watch_deinit(struct thread_watch *watch)
{
    cleanup_close(&watch->call_fd);
}

void thread_watch_confirm_start(struct thread_watch *watch)
{
    /* The stop itself counts as one switch. */
    struct proc_status status;
    if (!watch->is_in_call || !proc_read_status(watch->tid, &status) ||
        status.switches != watch->progress + 1)
        watch->began.end = clock_now();
}

bool thread_watch_can_shorten(const struct thread_watch *watch, const struct stop_policy *policy)
{
    /* The argument's register stays changed. libc's wrappers return without using it again. */
    enum timeout_form form = watch->class.timeout_form;
    return range_contains(policy->libc_code, watch->call.pc) &&
           (form == TIMEOUT_MILLISECONDS || (form == TIMEOUT_TIMESPEC && policy->memory_fd >= 0));
}

bool thread_watch_allows_stop(const struct thread_watch *watch, const struct stop_policy *policy)
{
    enum call_kind kind = watch->class.kind;
    if (kind != CALL_REPEATABLE && (!watch->state || strchr("TtZX", watch->state)))
        return true;
    if (!watch->is_blocked)
        return watch->last_look - watch->last_transfer > TRANSFER_MEMORY;
    if (kind == CALL_TIMED) {
        bool can_shorten = thread_watch_can_shorten(watch, policy);
        uint64_t counted_from = can_shorten ? watch->began.end : watch->last_look;
        return (can_shorten && policy->is_insistent) ||
               counted_from - MIN(counted_from, watch->began.start) <= policy->allowed_delay;
    }
    /* A stop does not wake a thread from uninterruptible sleep, as in a wait for a disk. */
    return kind == CALL_REPEATABLE || (kind == CALL_OTHER && watch->state == 'D');
}
