#include "inspector/target/trace/stop.h"

#include "base/clock.h"
#include "base/units.h"
#include "inspector/target/system/proc.h"
#include "inspector/target/system/process.h"

enum { MAX_ATTEMPTS = 5, MAX_INJECTIONS = 3 };

static bool describe_thread(struct thread *thread)
{
    struct proc_status status;
    proc_read_name(thread->tid, sizeof thread->name, thread->name);
    bool alive = proc_read_status(thread->tid, &status) && status.has_memory;
    thread->own_tid = alive ? status.own_id : thread->tid;
    return alive;
}

void stop_init(struct stop *stop, struct snapshot *snapshot)
{
    *stop = (struct stop){.snapshot = snapshot, .kind = STOP_NONE};
    pid_list tids = {0};
    proc_list(snapshot->pid, &tids);
    VECTOR_EACH (tid, &tids) {
        struct thread thread = {.tid = *tid};
        if (!describe_thread(&thread))
            continue;
        thread.kernel_stack = file_read_text("/proc/%d/stack", *tid);
        VECTOR_PUSH(&stop->before, thread);
    }
    VECTOR_DEINIT(&tids);
}

/* Whether every thread is stopped. Also sums their context switches, and finds any tracer. */
static bool are_all_stopped(pid_t pid, uint64_t *switches, pid_t *tracer)
{
    pid_list tids = {0};
    bool stopped = true;
    *switches = 0;
    *tracer = 0;
    proc_list(pid, &tids);
    VECTOR_EACH (tid, &tids) {
        struct proc_status status;
        if (!proc_read_status(*tid, &status) || !status.has_memory)
            continue;
        stopped &= status.state == 't' || status.state == 'T';
        *switches += status.switches;
        *tracer = MAX(*tracer, status.tracer);
    }
    VECTOR_DEINIT(&tids);
    return stopped;
}

/* Leaves stop->kind unchanged if the kernel refuses. */
static struct error *trace(struct stop *stop, const struct tracer_request *wanted)
{
    struct snapshot *snapshot = stop->snapshot;
    struct tracer_request request = *wanted;
    for (unsigned attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        enum tracer_outcome outcome;
        request.fork_reader_tid = attempt < MAX_INJECTIONS ? wanted->fork_reader_tid : 0;
        request.faults_reader_tid = attempt < MAX_INJECTIONS ? wanted->faults_reader_tid : 0;
        TRY(tracer_stop(&stop->tracer, &request, &outcome, &snapshot->threads));
        if (outcome == TRACER_STOPPED) {
            stop->kind = STOP_TRACED;
            break;
        }
        snapshot->pause += tracer_resume(&stop->tracer);
        thread_list_deinit(&snapshot->threads);
        if (outcome == TRACER_GONE)
            return process_explain_loss(snapshot->pid);
        are_all_stopped(snapshot->pid, &stop->switches, &stop->other_tracer);
        if (stop->other_tracer && !process_is_whymem(stop->other_tracer))
            break;
        clock_sleep((stop->other_tracer ? 100 * MILLISECOND : 2 * MILLISECOND) << attempt);
    }
    return NULL;
}

/* For a thread that is not running, /proc shows the sp, the pc and the system call's arguments. */
static void read_registers_from_proc(struct thread *thread)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/syscall", thread->tid);
    struct system_call call;
    if (!proc_parse_call(text, &call))
        return;
    registers_set(&thread->registers, processor_native()->stack_pointer, call.sp);
    registers_set(&thread->registers, processor_native()->program_counter, call.pc);
    thread->in_syscall = call.number >= 0;
    for (size_t i = 0; thread->in_syscall && i < ARRAY_SIZE(call.arguments); i++)
        VECTOR_PUSH(&thread->other_words, call.arguments[i]);
}

static void read_missing_registers(struct snapshot *snapshot)
{
    VECTOR_EACH (thread, &snapshot->threads)
        if (!thread->registers.known)
            read_registers_from_proc(thread);
}

struct error *stop_begin(struct stop *stop, const struct tracer_request *request)
{
    struct snapshot *snapshot = stop->snapshot;
    stop->cannot_see_calls = proc_lacks_file(snapshot->reader_tid, "syscall");
    if (request->hold.max_pause && !stop->cannot_see_calls)
        TRY(trace(stop, request));
    if (stop->kind != STOP_TRACED) {
        if (are_all_stopped(snapshot->pid, &stop->switches, &stop->other_tracer))
            stop->kind = STOP_FOREIGN;
        VECTOR_EACH (thread, &stop->before)
            VECTOR_PUSH(&snapshot->threads, (struct thread){.tid = thread->tid});
    }
    read_missing_registers(snapshot);
    return NULL;
}

bool stop_start_over(struct stop *stop)
{
    if (!tracer_start_over(&stop->tracer, &stop->snapshot->threads)) {
        stop->woken = stop->tracer.child ? stop->tracer.report->woken : 0;
        return false;
    }
    read_missing_registers(stop->snapshot);
    return true;
}

bool stop_holds(const struct stop *stop)
{
    uint64_t switches;
    pid_t tracer;
    if (stop->kind == STOP_FOREIGN)
        return are_all_stopped(stop->snapshot->pid, &switches, &tracer) &&
               switches == stop->switches;
    return tracer_holds(&stop->tracer);
}

void stop_cancel(struct stop *stop)
{
    if (stop->tracer.child)
        stop->snapshot->pause += tracer_resume(&stop->tracer);
    thread_list_deinit(&stop->snapshot->threads);
    stop->kind = STOP_NONE;
}

void stop_end(struct stop *stop)
{
    struct snapshot *snapshot = stop->snapshot;
    if (stop->tracer.child)
        snapshot->pause += tracer_resume(&stop->tracer);
    VECTOR_SORT(&snapshot->threads, thread_compare);
    VECTOR_EACH (thread, &snapshot->threads) {
        struct thread *before = stop->before.count
                                    ? bsearch(thread, stop->before.items, stop->before.count,
                                              sizeof *thread, thread_compare)
                                    : NULL;
        if (!before) {
            describe_thread(thread);
            continue;
        }
        memcpy(thread->name, before->name, sizeof thread->name);
        thread->own_tid = before->own_tid;
        thread->kernel_stack = copy_optional(before->kernel_stack);
    }
}

void stop_explain(const struct stop *stop, uint64_t max_pause, bool is_torn, bool may_track)
{
    struct snapshot *snapshot = stop->snapshot;
    char tracer[64];
    proc_read_name(stop->other_tracer, sizeof tracer, tracer);
    if (!is_torn) {
        if (stop->kind == STOP_FOREIGN && stop->other_tracer)
            doubts_add(&snapshot->doubts, DOUBT_SNAPSHOT_NOTE,
                       "%s (pid %d) has stopped the process, so whymem read it without attaching. "
                       "Only some of its registers are known",
                       tracer, stop->other_tracer);
        return;
    }
    AUTO_FREE char *cause = NULL;
    AUTO_FREE char *example = NULL;
    const char *remedy;
    if (stop->woken && snapshot->pause < max_pause / 2) {
        cause = format_text("thread %d ran during the copy. It was not stopped, because that would "
                            "have cut its system call short",
                            stop->woken);
        remedy = "run again when that thread is idle";
    } else if (stop->kind == STOP_TRACED) {
        cause = format_text("the copy took longer than --max-pause (%s), so a part of it was made "
                            "while the process ran",
                            units_duration(max_pause).text);
        remedy = may_track ? "run again with `--track`, or with `--max-pause none`"
                           : "run again with `--max-pause none`";
        if (may_track)
            example = format_text(
                ". `whymem %d --track why` copies it while it runs, and then stops it only briefly",
                snapshot->pid);
    } else if (stop->cannot_see_calls) {
        cause = xstrdup("this kernel has no /proc/PID/syscall, so a stop could have cut a system "
                        "call short. The process was read while it ran");
        remedy = "give whymem a core file";
    } else if (stop->other_tracer) {
        cause =
            format_text("%s (pid %d) is tracing the process, so the process was read while it ran",
                        tracer, stop->other_tracer);
        remedy = "detach that tracer and run again";
    } else if (max_pause) {
        cause = xstrdup("the kernel refused ptrace, so the process was read while it ran");
        remedy = "allow ptrace in whymem's seccomp profile and run again";
    } else {
        cause = xstrdup("with --max-pause 0 the process was read while it ran");
        remedy = "run again with `--max-pause none`";
    }
    doubts_add(&snapshot->doubts, DOUBT_TORN,
               "%s. The results are approximate. For exact ones, %s%s", cause, remedy,
               example ? example : "")
        ->remedy = remedy;
}

void stop_deinit(struct stop *stop)
{
    if (stop->tracer.child)
        tracer_resume(&stop->tracer);
    thread_list_deinit(&stop->before);
}
