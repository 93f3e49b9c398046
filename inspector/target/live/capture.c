#include "inspector/target/live/capture.h"

#include <errno.h>

#include "base/clock.h"
#include "base/progress.h"
#include "inspector/target/jit_map.h"
#include "inspector/target/kernel_pointers.h"
#include "inspector/target/live/capture_pages.h"
#include "inspector/target/live/code_files.h"
#include "inspector/target/live/zero_pages.h"
#include "inspector/target/modules.h"
#include "inspector/target/outside/read.h"
#include "inspector/target/system/budget.h"
#include "inspector/target/system/proc.h"

/* For estimating the length of the pause. */
#define MIN_PAUSE MILLISECOND
#define TRACKED_SLACK (32 * MIB)
enum { COPIED_BYTES_PER_NANOSECOND = 6 };

/* Chooses the scope, and reserves memory for it. */
static struct error *reserve(struct capture *capture)
{
    struct snapshot *snapshot = capture->snapshot;
    const struct capture_options *options = capture->options;
    bool has_room =
        workspace_init(snapshot->workspace, options->max_memory, options->spill_directory);
    if (!options->family_cgroup || options->family_cgroup->is_foreign)
        snapshot_read_cgroup(snapshot);
    /* If memory outside the budget (debug tables, say) runs out, whymem must die, not the
     * target. */
    budget_volunteer(getpid());
    snapshot->scope = options->scope;
    if (!has_room) {
        snapshot->scope = SCOPE_NONE;
        snapshot->scope_reason = xstrdup(
            "the process's memory was not copied: whymem needs at least 24 MiB of memory, and less "
            "is free here. Run whymem outside this cgroup, for example on the host");
    }
    for (;; snapshot->scope--) {
        capture->estimate = plan_estimate(&capture->before, capture->stop.before.count,
                                          snapshot->scope, options->swapped);
        struct error *error =
            copier_reserve(&capture->copier, capture->estimate, !options->trigger);
        if (!error || error->code != ERROR_NO_MEMORY)
            return error;
        if (!snapshot->scope_reason)
            snapshot->scope_reason =
                format_text("the process's memory was not copied: %s", error->message);
        error_destroy(error);
    }
}

static struct error *read_mappings(struct capture *capture, bool with_sizes)
{
    const struct snapshot *snapshot = capture->snapshot;
    mapping_list_deinit(&capture->before);
    progress_begin("Reading the mappings", proc_read_resident_bytes(snapshot->reader_tid));
    if (!proc_read_mappings(snapshot->reader_tid, with_sizes, &capture->before))
        return process_explain_failure(snapshot->pid);
    return progress_end();
}

/* This takes time, so it comes before the stop unless that is urgent. */
static struct error *measure(struct capture *capture)
{
    TRY(read_mappings(capture, true));
    if (capture->options->scope == SCOPE_ALL)
        kernel_pointers_find_sources(capture->snapshot->reader_tid, &capture->epoll_descriptors);
    return reserve(capture);
}

/* Sets *IS_DUE to false if there is a trigger, and it does not fire. */
static struct error *prepare(struct capture *capture, bool *is_due)
{
    struct snapshot *snapshot = capture->snapshot;
    const struct capture_options *options = capture->options;
    char name[64];
    snapshot->pid = capture->process->pid;
    proc_read_name(snapshot->pid, sizeof name, name);
    snapshot->name = xstrdup(name);
    TRY(process_open(capture->process, &snapshot->reader_tid));
    TRY(copier_check_kernel(snapshot));
    snapshot->debug_search =
        (struct debug_search){proc_open_root(snapshot->reader_tid), options->debug_directories};
    snapshot->has_residency = true;
    snapshot->scope = options->scope;
    proc_read_auxiliary_vector(snapshot->reader_tid, &snapshot->auxiliary_vector);
    if (options->trigger) {
        TRY(read_mappings(capture, options->fork));
        if (!(*is_due = options->trigger->wait(options->trigger->context)))
            return NULL;
        TRY(process_open(capture->process, &snapshot->reader_tid));
        capture->estimate = proc_read_resident_bytes(snapshot->reader_tid);
    }
    stop_init(&capture->stop, snapshot);
    return options->trigger ? NULL : measure(capture);
}

static const char *find_fork_hazard(const struct capture *capture)
{
    VECTOR_EACH (mapping, &capture->before) {
        /* A fork would wait for the userfaultfd handler thread, which is stopped. */
        if (mapping->fault_handled)
            return "it uses userfaultfd";
        if (mapping->hugetlb && !mapping->shared)
            return "it has private hugetlb pages. After a fork, the kernel would kill it if no "
                   "huge pages were free for the copies";
    }
    return NULL;
}

/* While the target is stopped, copies what a fork does not freeze. The rest comes from the
 * fork. */
static struct error *take_from_frozen_fork(struct capture *capture, pid_t frozen_fork)
{
    struct snapshot *snapshot = capture->snapshot;
    TRY(capture_read_layout(capture, frozen_fork));
    progress_begin("Copying", capture->estimate);
    for (enum need need = 0; need <= NEED_BULK; need++)
        capture_take_parts(capture, need, UNFORKED_PARTS);
    capture->is_torn = !stop_holds(&capture->stop);
    /* The fork itself is consistent, however long it took to create. */
    bool has_unforked = false;
    VECTOR_EACH (mapping, &capture->before)
        has_unforked |= mapping->not_forked && mapping->resident_bytes;
    VECTOR_EACH (part, &capture->plan)
        has_unforked |= part->need == NEED_BULK && part->mapping->shared;
    capture->is_torn &= has_unforked;
    tracer_release(&capture->stop.tracer);

    mapping_list_deinit(&capture->current);
    bool opened = copier_open(&capture->copier, frozen_fork);
    if (!opened && errno == EACCES)
        return error_create(ERROR_PERMISSION,
                            "the process lets whymem trace it, but kernel.yama.ptrace_scope keeps "
                            "whymem from reading its fork. Run with sudo, or without --fork");
    for (enum need need = 0; opened && need <= NEED_BULK; need++)
        capture_take_parts(capture, need, FORKED_PARTS);
    if (!opened || !copier_is_open(&capture->copier))
        return error_create(ERROR_FAILED,
                            "whymem killed the fork during the copy, because the process was about "
                            "to run out of memory. Run again without --fork");
    return copier_open(&capture->copier, snapshot->reader_tid)
               ? NULL
               : process_explain_failure(snapshot->pid);
}

/* Tries to stop the target between garbage collections, all within one --max-pause. */
static struct error *stop_when_settled(struct capture *capture, struct tracer_request request)
{
    enum { MAX_ATTEMPTS = 24 };
    const struct capture_guide *guide =
        request.hold.max_pause && capture->snapshot->scope == SCOPE_ALL ? capture->options->guide
                                                                        : NULL;
    const uint64_t allowed = request.hold.max_pause, deadline = clock_now() + 2 * SECOND;
    for (int attempt = 1;; attempt++) {
        while (guide && guide->is_unsettled(guide->context) && clock_now() < deadline &&
               !progress_interrupted())
            clock_sleep(200 * MICROSECOND);
        TRY(stop_begin(&capture->stop, &request));
        if (!guide || capture->stop.kind != STOP_TRACED || attempt == MAX_ATTEMPTS ||
            clock_now() >= deadline || capture->snapshot->pause > allowed / 4 ||
            !stop_holds(&capture->stop) || !guide->is_unsettled(guide->context))
            return NULL;
        stop_cancel(&capture->stop);
        if (allowed != PAUSE_UNLIMITED)
            request.hold.max_pause = allowed - MIN(allowed - 1, capture->snapshot->pause);
    }
}

/* Restarts the copy whenever a thread that was left asleep wakes, as long as the pause allows. */
static struct error *take_from_target(struct capture *capture, int needs)
{
    struct snapshot *snapshot = capture->snapshot;
    const struct tracer_report *report = capture->stop.tracer.report;
    for (;;) {
        TRY(capture_read_layout(capture, 0));
        /* If a write to the terminal blocks here, the tracer still ends the pause on time. */
        progress_begin("Copying", capture->estimate);
        precopy_find_unchanged(&capture->precopy, &snapshot->mappings);
        capture->copier.is_abandoned = report ? &report->wants_new_copy : NULL;
        for (int need = 0; need < needs; need++)
            capture_take_parts(capture, (enum need)need, ALL_PARTS);
        capture->copier.is_abandoned = NULL;
        capture->is_torn = needs && !stop_holds(&capture->stop);
        if (!capture->is_torn || !stop_start_over(&capture->stop))
            return NULL;
        copier_rewind(&capture->copier);
        mapping_list_deinit(&snapshot->mappings);
        capture->plan.count = capture->resident.count = snapshot->swapped.count = 0;
        capture->shared_or_zero.count = 0;
        capture->swapped_bytes = capture->swapped_shared_bytes = 0;
    }
}

/* With --track, copies what it can while the target runs, and shortens the expected pause. */
static struct error *copy_ahead(struct capture *capture, struct hold_request *hold)
{
    struct snapshot *snapshot = capture->snapshot;
    struct precopy *precopy = &capture->precopy;
    if (!capture->options->track || snapshot->scope != SCOPE_ALL)
        return NULL;
    if (hold->max_pause && !capture->options->trigger) {
        if (!copier_open(&capture->copier, snapshot->reader_tid))
            return process_explain_failure(snapshot->pid);
        TRY(precopy_run(precopy, hold, &capture->before));
    }
    if (!precopy->writes) {
        doubts_add(&snapshot->doubts, DOUBT_SNAPSHOT_NOTE,
                   "the process was copied without --track: %s",
                   precopy->obstacle ? precopy->obstacle
                   : hold->max_pause ? "a spike would be over before a copy could be made ahead"
                                     : "that needs a short stop, which --max-pause 0 forbids");
        return NULL;
    }
    uint64_t untracked =
        capture->estimate - MIN(capture->estimate, range_list_size(&precopy->copied));
    uint64_t expected = untracked + 2 * precopy->last_bytes + TRACKED_SLACK;
    copier_prepare(&capture->copier, expected);
    hold->expected_pause =
        MIN(hold->expected_pause, MIN_PAUSE + expected / COPIED_BYTES_PER_NANOSECOND);
    return NULL;
}

/* Stops the target and copies its private memory. *NEED gets the first need not yet copied. */
static struct error *take_private(struct capture *capture, uint64_t max_pause, int *need)
{
    struct snapshot *snapshot = capture->snapshot;
    bool wants_frozen_fork = capture->options->fork && snapshot->scope == SCOPE_ALL;
    const char *hazard = find_fork_hazard(capture);
    bool may_fork = wants_frozen_fork && !hazard;
    struct hold_request hold = {snapshot->pid,
                                max_pause,
                                MIN_PAUSE + capture->estimate / COPIED_BYTES_PER_NANOSECOND,
                                mapping_list_libc_code(&capture->before),
                                snapshot->scope == SCOPE_ALL,
                                may_fork};
    TRY(copy_ahead(capture, &hold));
    snapshot->taken = clock_calendar();
    TRY(stop_when_settled(capture,
                          (struct tracer_request){hold, may_fork ? snapshot->reader_tid : 0,
                                                  .force = capture->options->force}));
    if (capture->options->trigger)
        TRY(measure(capture));
    const char *obstacle;
    pid_t frozen_fork = tracer_frozen_fork(&capture->stop.tracer, &obstacle);
    if (wants_frozen_fork && !frozen_fork)
        doubts_add(&snapshot->doubts, DOUBT_SNAPSHOT_NOTE,
                   "the process was copied without --fork: %s",
                   obstacle   ? obstacle
                   : may_fork ? "every attempt to fork was interrupted"
                              : hazard);
    snapshot->method = frozen_fork                       ? METHOD_FORK
                       : capture->stop.kind == STOP_NONE ? METHOD_RUNNING
                       : capture->precopy.writes         ? METHOD_TRACK
                                                         : METHOD_STOPPED;
    *need = MIN(plan_last_need(snapshot->scope), NEED_BULK) + 1;
    return frozen_fork ? take_from_frozen_fork(capture, frozen_fork)
                       : take_from_target(capture, *need);
}

static struct error *take(struct capture *capture)
{
    struct snapshot *snapshot = capture->snapshot;
    uint64_t max_pause = snapshot->scope == SCOPE_NONE ? 0 : capture->options->max_pause;
    int need;
    TRY(take_private(capture, max_pause, &need));
    uint64_t failed_bytes = capture->copier.failed_bytes;
    if (snapshot->scope == SCOPE_ALL)
        capture_take_parts(capture, (enum need)need++, ALL_PARTS);
    stop_end(&capture->stop);
    snapshot->pause = MAX(snapshot->pause, capture->precopy.longest_pause);
    snapshot->peak_bytes = proc_read_peak_bytes(snapshot->reader_tid);
    precopy_end(&capture->precopy);
    jit_map_find(snapshot, capture->process);

    for (; need <= NEED_NOTHING; need++)
        capture_take_parts(capture, (enum need)need, ALL_PARTS);
    copier_publish(&capture->copier);
    zero_pages_resolve(snapshot, &capture->shared_or_zero, &capture->resident);
    snapshot_set_resident(snapshot, &capture->resident);
    range_list_normalize(&snapshot->swapped);
    if (!copier_is_open(&capture->copier))
        return process_explain_loss(snapshot->pid);
    code_files_open(&capture->copier, capture->options->swapped);
    if (capture->options->family_cgroup)
        outside_read_own(snapshot->pid, snapshot->reader_tid, &capture->before,
                         capture->options->family_cgroup, &snapshot->outside);
    else if (capture->options->scope == SCOPE_ALL)
        outside_read(snapshot->pid, snapshot->reader_tid, &capture->before, &snapshot->cgroup, true,
                     &snapshot->outside);
    outside_add_doubts(&snapshot->outside, &snapshot->doubts);
    TRY(progress_end());
    stop_explain(&capture->stop, max_pause, capture->is_torn,
                 !capture->options->track && !capture->options->trigger);
    capture_explain_missing(capture, failed_bytes);
    modules_find(snapshot);
    if (snapshot->scope == SCOPE_STACKS)
        snapshot->live = live_create(capture->copier.memory_fd, capture->copier.pagemap_fd,
                                     capture->options->swapped);
    return NULL;
}

struct error *capture(const struct process *process, const struct capture_options *options,
                      struct snapshot **out)
{
    struct capture capture = {
        .process = process, .options = options, .snapshot = snapshot_create()};
    copier_init(&capture.copier, capture.snapshot);
    precopy_init(&capture.precopy, &capture.copier, &capture.stop, options);
    bool is_due = true;
    struct error *error = prepare(&capture, &is_due);
    if (!error && is_due)
        error = take(&capture);
    error_destroy(progress_end());
    stop_deinit(&capture.stop);
    precopy_deinit(&capture.precopy);
    copier_deinit(&capture.copier);
    mapping_list_deinit(&capture.before);
    VECTOR_DEINIT(&capture.epoll_descriptors);
    mapping_list_deinit(&capture.current);
    VECTOR_DEINIT(&capture.plan);
    VECTOR_DEINIT(&capture.resident);
    VECTOR_DEINIT(&capture.shared_or_zero);
    *out = error || !is_due ? NULL : capture.snapshot;
    if (!*out)
        snapshot_destroy(capture.snapshot);
    return error;
}
