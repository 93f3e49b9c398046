#include "inspector/target/trace/sleep_time.h"

#include "base/clock.h"
#include "inspector/target/system/proc.h"

enum { STAT_PROCESSOR = 39 };

/* A line is "KEY : VALUE". Some values are milliseconds with six decimals, others nanoseconds. */
static uint64_t parse_time(const char *text, const char *key)
{
    const char *field = proc_field(text, key);
    char *end;
    uint64_t whole = field && *field ? strtoull(field + 1, &end, 10) : 0;
    return whole && *end == '.' ? whole * MILLISECOND + strtoull(end + 1, NULL, 10) : whole;
}

/*
 * A processor's clock leaves out stolen time and interrupts, so each has drifted by another amount.
 * The only way to read one is to run there.
 */
static bool read_clock(struct processor_clocks *clocks, unsigned processor)
{
    cpu_set_t own, only = {0};
    if (CPU_ISSET(processor, &clocks->tried))
        return CPU_ISSET(processor, &clocks->known);
    CPU_SET(processor, &clocks->tried);
    CPU_SET(processor, &only);
    if (sched_getaffinity(0, sizeof own, &own) != 0 ||
        sched_setaffinity(0, sizeof only, &only) != 0)
        return false;
    /* This makes the scheduler bring the thread's record up to date. */
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){0});
    AUTO_FREE char *text = file_read_text("/proc/self/task/%d/sched", gettid());
    uint64_t now = clock_now(), scheduled = parse_time(text, "se.exec_start");
    sched_setaffinity(0, sizeof own, &own);
    clocks->behind[processor] = now - scheduled;
    if (scheduled)
        CPU_SET(processor, &clocks->known);
    return scheduled;
}

/*
 * Since Linux 6.12, a thread can be moved to another processor just after it has gone to sleep. Its
 * time is then by the clock of any that it may run on. Gives the span of the possible times.
 */
static struct range span_on_any(struct processor_clocks *clocks, pid_t tid, uint64_t last_run,
                                struct range moment)
{
    cpu_set_t allowed;
    struct range span = {UINT64_MAX, 0};
    if (sched_getaffinity(tid, sizeof allowed, &allowed) != 0)
        return moment;
    for (unsigned processor = 0; processor < CPU_SETSIZE; processor++) {
        if (!CPU_ISSET(processor, &allowed))
            continue;
        if (!read_clock(clocks, processor))
            return moment;
        uint64_t time = last_run + clocks->behind[processor];
        if (time >= moment.start && time <= clock_now())
            span = (struct range){MIN(span.start, time), MAX(span.end, time)};
    }
    return span.end ? span : moment;
}

void sleep_time_narrow(struct processor_clocks *clocks, pid_t tid, struct range *moment)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/sched", tid);
    uint64_t last_run = parse_time(text, "se.exec_start");
    uint64_t processor = proc_read_stat_field(tid, STAT_PROCESSOR);
    if (!last_run || processor >= CPU_SETSIZE || !read_clock(clocks, (unsigned)processor))
        return;
    /* The load's time stamp follows a move. It is rounded down, and lags on some machines. */
    uint64_t last_load = parse_time(text, "se.avg.last_update_time") + 2 * MICROSECOND;
    struct range span = {last_run + clocks->behind[processor],
                         last_load + clocks->behind[processor]};
    if (last_load < last_run || span.start < moment->start || span.start > clock_now())
        span = span_on_any(clocks, tid, last_run, *moment);
    /* NTP can slow the clock of timeouts by 500 parts in a million, but not the scheduler's. */
    uint64_t latest = MIN(span.end, moment->end);
    *moment = (struct range){MIN(span.start, latest), latest + (moment->end - latest) / 2000};
}
