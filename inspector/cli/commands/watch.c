/* `watch`: one result for each tick. */
#include "base/clock.h"
#include "base/progress.h"
#include "base/units.h"
#include "inspector/cli/commands/describe/cgroup.h"
#include "inspector/cli/commands/describe/outside.h"
#include "inspector/cli/commands/family/survey.h"
#include "inspector/cli/commands/objects.h"
#include "inspector/cli/commands/threshold.h"
#include "inspector/cli/script.h"
#include "inspector/ledger/quick_ledger.h"
#include "inspector/target/outside/read.h"
#include "inspector/target/system/proc.h"

/* The present rate is that over so many ticks. */
enum { RATE_TICKS = 30 };

struct watch {
    const struct request *request;
    uint64_t started, ticks, first_bytes;
    pid_t reader_tid;
    struct threshold threshold;
    bool catches; /* the action reads a snapshot, which is taken as the threshold is crossed */
    bool is_due;  /* a tick has found it crossed already */
    string_list warnings; /* for the next tick */
    char name[64];
    struct cgroup_sample samples[RATE_TICKS]; /* a ring, by tick */
};

static void add_outside(struct watch *watch, const struct outside *outside,
                        struct cgroup_sample sample, json_t *out)
{
    watch->samples[watch->ticks % RATE_TICKS] = sample;
    size_t oldest = watch->ticks < RATE_TICKS ? 0 : (watch->ticks + 1) % RATE_TICKS;
    json_object_set_new(out, "outside", describe_outside(outside));
    json_object_set_new(out, "cgroup", describe_cgroup_trend(&watch->samples[oldest], &sample));
}

static void measure_outside(struct watch *watch, const mapping_list *mappings, json_t *out)
{
    CLEANUP(cgroup_deinit) struct cgroup cgroup;
    CLEANUP(outside_deinit) struct outside outside;
    cgroup_read_binding("/proc", watch->reader_tid, &cgroup);
    struct cgroup_sample sample = cgroup_sample(&cgroup, clock_now());
    outside_read(watch->request->session->process.pid, watch->reader_tid, mappings, &cgroup, false,
                 &outside);
    add_outside(watch, &outside, sample, out);
}

static struct error *measure(struct watch *watch, struct quick_ledger *out, json_t *extras)
{
    struct session *session = watch->request->session;
    if (!session->is_caught)
        TRY(process_open(&session->process, &watch->reader_tid));
    if (options_has(watch->request->options, OPTION_FULL) || session->is_caught) {
        TRY(session_require_model(session, SCOPE_ALL, MODEL_HEAP));
        const struct regions *regions = session->model->regions;
        /* With no room to follow the objects, the ledger is still worth having. */
        if (regions->managed && options_has(watch->request->options, OPTION_FULL))
            error_destroy(model_require(session->model, MODEL_OWNERSHIP));
        *out = (struct quick_ledger){.resident_bytes = regions->resident_bytes,
                                     .swapped_bytes = regions->swapped_bytes};
        model_ledger(session->model, out->ledger);
        const struct snapshot *snapshot = session->model->snapshot;
        add_outside(watch, &snapshot->outside, cgroup_sample(&snapshot->cgroup, snapshot->taken),
                    extras);
        return NULL;
    }
    CLEANUP(mapping_list_deinit) mapping_list mappings = {0};
    if (!proc_read_mappings(watch->reader_tid, true, &mappings))
        return process_explain_loss(session->process.pid);
    measure_outside(watch, &mappings, extras);
    return quick_ledger_read(&session->process, watch->reader_tid, &session->capture, &mappings,
                             out);
}

static struct error *measure_family(struct watch *watch, struct quick_ledger *out,
                                    struct result *result)
{
    const struct request *request = watch->request;
    CLEANUP(family_deinit) struct family glance = {0};
    const struct survey *survey = NULL;
    TRY(options_has(request->options, OPTION_FULL) ? survey_require(request, &survey)
                                                   : survey_glance(request, &glance));
    const struct family *family = survey ? &survey->family : &glance;
    *out = (struct quick_ledger){.resident_bytes = family->bytes,
                                 .swapped_bytes = family->swapped_bytes};
    memcpy(out->ledger, family->ledger, sizeof out->ledger);
    survey_describe(request, family, result);
    add_outside(watch, &family->outside.all, cgroup_sample(&family->cgroup, family->taken),
                result->extras);
    return NULL;
}

static json_t *describe_ledger(const struct quick_ledger *quick_ledger, bool is_full)
{
    json_t *ledger = json_object();
    for (enum memory_kind kind = 0; kind < KIND_COUNT; kind++)
        if (is_full || kind != KIND_MALLOC_FREE)
            put_number(ledger,
                       !is_full && kind == KIND_MALLOC_USED ? "malloc" : memory_kind_name(kind),
                       quick_ledger->ledger[kind] + (!is_full && kind == KIND_MALLOC_USED
                                                         ? quick_ledger->ledger[KIND_MALLOC_FREE]
                                                         : 0));
    return ledger;
}

static void describe_process(const struct watch *watch, struct result *result)
{
    json_t *process = json_object();
    put_number(process, "pid", (uint64_t)watch->request->session->process.pid);
    put_text(process, "name", watch->name);
    json_object_set_new(result->extras, "process", process);
}

/* Marks the process as gone. Otherwise Prometheus would scrape its last figures for ever. */
static struct error *retire_metrics(const struct watch *watch)
{
    CLEANUP(result_deinit) struct result result;
    result_init(&result, "watch");
    describe_process(watch, &result);
    return session_print(watch->request, &result);
}

static void warn_of_miss(struct watch *watch, uint64_t peak)
{
    AUTO_FREE char *size = peak ? format_text(" of %s", units_size(peak).text) : xstrdup("");
    string_list_add(&watch->warnings,
                    "a spike%s was missed, because it was over before whymem could %s. Waiting for "
                    "the next one",
                    size, watch->catches ? "stop the process" : "see it");
}

static struct error *check_threshold(struct watch *watch, uint64_t resident_bytes, bool *is_above)
{
    struct threshold *threshold = &watch->threshold;
    threshold->tid = watch->reader_tid;
    TRY(threshold_update(threshold, resident_bytes, &watch->samples[watch->ticks % RATE_TICKS]));
    watch->is_due = watch->catches && !*is_above && resident_bytes > threshold->bytes;
    *is_above |= !watch->catches && resident_bytes > threshold->bytes;
    uint64_t peak = threshold_take_peak(threshold);
    if (peak && !*is_above && resident_bytes <= threshold->bytes)
        warn_of_miss(watch, peak);
    return NULL;
}

static struct error *tick(struct watch *watch, bool *is_above)
{
    const struct options *options = watch->request->options;
    struct quick_ledger quick_ledger = {0};
    progress_postpone();
    CLEANUP(result_deinit) struct result result;
    result_init(&result, "watch");
    result_set_capture(&result, 0, capture_method_name(METHOD_RUNNING));
    TRY(watch->request->group ? measure_family(watch, &quick_ledger, &result)
                              : measure(watch, &quick_ledger, result.extras));
    watch->first_bytes = watch->ticks ? watch->first_bytes : quick_ledger.resident_bytes;
    TRY(check_threshold(watch, quick_ledger.resident_bytes, is_above));
    /* The snapshot comes first, and this tick is then made of it. */
    if (watch->is_due)
        return NULL;
    string_list_merge(&result.warnings, &watch->warnings);
    string_list_deinit(&watch->warnings);

    uint64_t milliseconds = (clock_now() - watch->started) / MILLISECOND;
    result.view = &view_watch;
    describe_process(watch, &result);
    put_text(result.extras, "time", units_date(clock_calendar()).text);
    json_object_set_new(result.extras, "seconds", json_real((double)milliseconds / 1000));
    put_number(result.extras, "tick", watch->ticks++);
    put_flag(result.extras, "above", *is_above);
    json_object_set_new(result.extras, "ledger",
                        describe_ledger(&quick_ledger, options_has(options, OPTION_FULL)));
    if (options_has(options, OPTION_FULL) && !watch->request->group)
        json_object_set_new(
            result.extras, "heap_usage",
            describe_heap_usage(objects_usage(watch->request->session->model->ownership)));
    put_number(result.total, "bytes", quick_ledger.resident_bytes);
    put_number(result.total, "growth_bytes", quick_ledger.resident_bytes - watch->first_bytes);
    put_number(result.total, "swapped_bytes", quick_ledger.swapped_bytes);
    struct error *error = session_emit(watch->request, &result);
    if (!watch->request->session->is_caught)
        session_drop_snapshot(watch->request->session);
    return error;
}

static bool wait_for_threshold(void *context)
{
    const struct watch *watch = context;
    return watch->is_due || threshold_wait(&watch->threshold);
}

/* Sets *IS_ABOVE only if the session then has a snapshot with the spike. */
static struct error *catch_spike(struct watch *watch, bool *is_above)
{
    struct session *session = watch->request->session;
    TRY(session_catch(session, &(struct capture_trigger){wait_for_threshold, watch}));
    if (!session->model)
        return NULL;
    *is_above = threshold_is_caught(
        &watch->threshold,
        mapping_list_footprint(&session->model->snapshot->mappings).resident_bytes);
    if (!*is_above) {
        warn_of_miss(watch, threshold_take_peak(&watch->threshold));
        session_drop_snapshot(session);
    }
    return NULL;
}

static struct error *run_ticks(struct watch *watch, bool *is_above)
{
    const struct options *options = watch->request->options;
    uint64_t end =
        options_has(options, OPTION_FOR) ? watch->started + options->duration : UINT64_MAX;
    for (uint64_t next = watch->started;;) {
        TRY(tick(watch, is_above));
        uint64_t now = clock_now();
        if (*is_above || (!watch->is_due && (now >= end || watch->ticks == options->count)))
            return NULL;
        /* A missed spike makes an extra tick, which must not delay the later ones. */
        next = next > now ? next : MAX(next + options->interval, now);
        watch->threshold.deadline = MIN(next, end);
        if (watch->catches)
            TRY(catch_spike(watch, is_above));
        else
            *is_above = threshold_wait(&watch->threshold);
        if (progress_interrupted())
            return NULL;
    }
}

struct error *command_watch(const struct request *request, struct result *result)
{
    struct session *session = request->session;
    const struct options *options = request->options;
    TRY(session_require_process(session, "watch"));
    /* A mistake in the action must show now, and not hours later at the spike. */
    bool reads_snapshot = false;
    struct error *error =
        options->action ? script_prepare_action(session, options->action, &reads_snapshot) : NULL;
    if (error)
        return error_prefix(error, "--then");
    session_drop_snapshot(session);
    struct watch watch = {request, .started = clock_now(), .threshold.options = options,
                          .catches = reads_snapshot && !request->group};
    proc_read_name(session->process.pid, sizeof watch.name, watch.name);
    bool is_above = false;
    error = run_ticks(&watch, &is_above);
    string_list_deinit(&watch.warnings);
    /* Ctrl-C and the process's exit are normal ways for a watch to end. */
    progress_set_interrupted(false);
    if (error && error->code == ERROR_NO_TARGET && options->format == FORMAT_PROMETHEUS) {
        struct error *writing = retire_metrics(&watch);
        if (writing) {
            error_destroy(error);
            return writing;
        }
    }
    if (error && watch.ticks &&
        (error->code == ERROR_INTERRUPTED ||
         (error->code == ERROR_NO_TARGET && !options->action))) {
        if (error->code == ERROR_NO_TARGET)
            string_list_add(&result->warnings, "process %d has exited", session->process.pid);
        error_destroy(error);
        return NULL;
    }
    if (error || !is_above || !options->action)
        return error;
    session->is_one_command = false;
    return script_run_action(session, options, options->action);
}
