/* `record` and `run`. */
#include <errno.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/units.h"
#include "inspector/cli/session.h"
#include "inspector/cli/terminal.h"
#include "inspector/record/launch.h"
#include "inspector/record/sharing.h"
#include "inspector/target/system/budget.h"

/* The recorder stops itself GRACE after the wait. whymem extends that to take the snapshot. */
#define GRACE (2 * SECOND)
#define SNAPSHOT_TIME (600 * SECOND)

static void describe_status(const struct recorder_status *status, uint64_t now,
                            struct result *result)
{
    static const char *const states[] = {"stopped", "recording", "paused"};
    const struct recorder_header *header = &status->header;
    bool is_live = header->state == RECORDER_RECORDING || header->state == RECORDER_PAUSED;
    uint64_t milliseconds = (now - MIN(now, header->started)) / MILLISECOND;
    uint64_t microseconds = status->held / MICROSECOND;
    result->view = &view_record;
    result_set_capture(result, microseconds, capture_method_name(METHOD_RUNNING));
    put_text(result->extras, "state",
             !status->is_loaded ? "absent" : states[is_live ? header->state : 0]);
    put_flag(result->extras, "preloaded", header->is_preloaded);
    put_number(result->extras, "sample_bytes", header->sample_bytes);
    json_object_set_new(result->extras, "seconds",
                        is_live ? json_real((double)milliseconds / 1000) : json_null());
    put_number(result->total, "blocks", status->blocks);
    put_number(result->total, "bytes", header->table_bytes);
    put_number(result->total, "cap_bytes", header->cap_bytes);
    put_number(result->total, "dropped_blocks", header->dropped_blocks);
    put_number(result->total, "dropped_bytes", header->dropped_bytes);
    if (is_live && header->gaps & RECORDER_GAP_UNHOOKED)
        string_list_add(&result->warnings, RECORDING_UNHOOKED);
    if (header->is_stuck)
        string_list_add(&result->warnings, "the recorder has stopped for good, because a thread "
                                           "never released a lock of the recorder");
}

/* All blocks of one recording must have the same sampling weight. */
static struct error *check_settings(const struct options *options,
                                    const struct recorder_header *header)
{
    if (header->state != RECORDER_STOPPED &&
        ((options_has(options, OPTION_SAMPLE) && options->sample != header->sample_bytes) ||
         (options->cap && options->cap != header->cap_bytes)))
        return error_create(ERROR_FAILED,
                            "a recording with other settings is running; see `record status`. Use "
                            "`record stop` first, or leave out --sample and --cap");
    return NULL;
}

static struct error *extend_for_snapshot(struct shared_recording *recording)
{
    TRY(sharing_lock(recording));
    return recording->status.header.state == RECORDER_STOPPED
               ? NULL
               : sharing_join(recording, SNAPSHOT_TIME);
}

static struct error *end_wait(struct shared_recording *recording)
{
    TRY(sharing_lock(recording));
    return sharing_leave(recording);
}

/* Ctrl-C ends only the wait. The sites are still listed. */
static struct error *wait_and_list_sites(const struct request *request,
                                         struct shared_recording *recording, struct result *result)
{
    struct session *session = request->session;
    sharing_unlock(recording);
    error_destroy(session_wait(session, request->options->duration));
    progress_set_interrupted(false);
    error_destroy(extend_for_snapshot(recording));
    sharing_unlock(recording);
    TRY(session_require_model(session, SCOPE_ALL, MODEL_HEAP));
    struct recorder_status now;
    TRY(control_status(&session->process, &session->capture, &now));
    if (!now.is_loaded)
        return process_explain_loss(session->process.pid);
    struct request sites = *request;
    sites.model = session->model;
    return command_sites(&sites, result);
}

static struct error *record_for(const struct request *request, struct shared_recording *recording,
                                struct result *result)
{
    TRY(sharing_lock(recording));
    TRY(check_settings(request->options, &recording->status.header));
    TRY(sharing_join(recording, request->options->duration + GRACE));
    struct error *error = wait_and_list_sites(request, recording, result),
                 *ending = end_wait(recording);
    if (ending && !error && !process_is_ending(recording->process->pid))
        string_list_add(&result->warnings, "the recorder keeps running%s: %s",
                        recording->status.header.deadline ? " for up to 10 minutes" : "",
                        ending->message);
    error_destroy(ending);
    return error;
}

static struct error *change_state(const struct request *request, struct shared_recording *recording,
                                  enum recorder_state state, struct result *result)
{
    struct session *session = request->session;
    const struct options *options = request->options;
    const struct recorder_status *status = &recording->status;
    TRY(sharing_lock(recording));
    TRY(check_settings(options, &status->header));
    bool is_live = status->header.state != RECORDER_STOPPED;
    if (state == RECORDER_PAUSED && !is_live)
        return error_create(ERROR_FAILED, "nothing is being recorded. Use `record start`");
    if (state == RECORDER_RECORDING)
        session_drop_snapshot(session);
    /* A last snapshot keeps the stacks for later commands. If it fails, stop anyway. */
    if (state == RECORDER_STOPPED && is_live && !session->is_one_command) {
        session_drop_snapshot(session);
        sharing_unlock(recording);
        error_destroy(session_require_model(session, SCOPE_ALL, MODEL_SNAPSHOT));
        TRY(sharing_lock(recording));
    }
    if (state != RECORDER_STOPPED || status->is_loaded)
        TRY(sharing_order(recording, state,
                          options_has(options, OPTION_FOR) ? MAX(options->duration, 1) : 0));
    if (state != RECORDER_RECORDING && status->header.state == RECORDER_RECORDING)
        string_list_add(&result->warnings,
                        "another whymem is waiting in `record --for`, so the recording goes on "
                        "until that wait ends%s",
                        state == RECORDER_STOPPED ? ". A second `record stop` ends it at once"
                                                  : "");
    describe_status(status, clock_calendar(), result);
    return NULL;
}

static struct error *show_status(struct session *session, struct result *result)
{
    struct recorder_status status;
    if (!session->file) {
        TRY(control_status(&session->process, &session->capture, &status));
        describe_status(&status, clock_calendar(), result);
        return NULL;
    }
    TRY(session_require_model(session, SCOPE_ALL, MODEL_SNAPSHOT));
    TRY(control_status_of(session->model->snapshot, session->model->snapshot->taken, &status));
    describe_status(&status, session->model->snapshot->taken, result);
    return NULL;
}

struct error *command_record(const struct request *request, struct result *result)
{
    struct session *session = request->session;
    const struct options *options = request->options;
    const char *action = request->argument_count ? request->arguments[0] : NULL;
    if (action && strcmp(action, "status") == 0)
        return show_status(session, result);
    if (session->file)
        return error_create(ERROR_FAILED,
                            "record needs a running process, and %s is a file. `sites` shows what "
                            "was recorded in it",
                            session->file);
    /* The tables count against the target's own limit. */
    uint64_t cap = MIN(RECORDER_DEFAULT_CAP, budget_available("/proc", session->process.pid));
    struct shared_recording recording = {&session->process, &session->capture, options->sample,
                                         .cap_bytes = options->cap ? options->cap : cap};
    recording_users_init(&recording.users, &session->process);
    struct error *error = !action ? record_for(request, &recording, result)
                                  : change_state(request, &recording,
                                                 strcmp(action, "start") == 0   ? RECORDER_RECORDING
                                                 : strcmp(action, "pause") == 0 ? RECORDER_PAUSED
                                                                                : RECORDER_STOPPED,
                                                 result);
    recording_users_deinit(&recording.users);
    return error;
}

struct error *command_run(const struct options *options)
{
    uint64_t foreign = options->given & ~OPTIONS_OF_RUN;
    if (foreign || options->words.count < 2)
        return error_create(ERROR_USAGE, "write it as `whymem run [--sample SIZE] [--cap SIZE] -- "
                                         "PROGRAM ...`. For a process named run, give its pid");
    word_list words = {0};
    for (size_t i = 1; i <= options->words.count; i++)
        VECTOR_PUSH(&words, i < options->words.count ? options->words.items[i] : NULL);
    AUTO_FREE char *loss = launch_foresee_loss(words.items[0]);
    if (loss)
        terminal_message("warning: ", loss);
    struct error *error = launch_prepare(words.items[0], options->sample, options->cap);
    if (!error) {
        execvp(words.items[0], (char *const *)words.items);
        error = error_create(ERROR_NO_TARGET, "cannot run %s: %s", words.items[0], strerror(errno));
    }
    VECTOR_DEINIT(&words);
    return error;
}
