#include "inspector/cli/session.h"

#include "base/clock.h"
#include "base/progress.h"
#include "base/units.h"
#include "inspector/cli/terminal.h"

/* An option of the snapshot holds from the command that gives it on. */
static void take_snapshot_options(struct session *session, const struct options *options)
{
    struct capture_options *capture = &session->capture;
    bool all = options == session->defaults;
    if (all || options_has(options, OPTION_MAX_PAUSE))
        capture->max_pause = options->max_pause;
    if (all || options_has(options, OPTION_MAX_MEMORY))
        capture->max_memory = options->max_memory;
    if (all || options_has(options, OPTION_SPILL_DIR)) {
        free(session->spill_directory);
        capture->spill_directory = session->spill_directory = xstrdup(options->spill_directory);
    }
    capture->swapped |= options_has(options, OPTION_SWAPPED);
    VECTOR_EACH (directory, &options->debug_directories)
        string_list_add(&session->debug_directories, "%s", *directory);
    capture->debug_directories = &session->debug_directories;
}

void session_init(struct session *session, const struct options *defaults)
{
    *session = (struct session){
        .defaults = defaults, .destination = {.file = stdout}, .wants_json = defaults->json};
    take_snapshot_options(session, defaults);
}

void session_deinit(struct session *session)
{
    session_drop_snapshot(session);
    free(session->spill_directory);
    string_list_deinit(&session->debug_directories);
    string_list_deinit(&session->warnings);
}

void session_drop_snapshot(struct session *session)
{
    model_destroy(session->model);
    session->model = NULL;
    string_list_deinit(&session->shown);
}

static struct error *require_model(struct session *session, const struct command *command)
{
    if (!session->model) {
        /* Later commands share the snapshot, so only a lone one may do with less than all. */
        session->capture.scope = session->is_one_command ? command->scope : SCOPE_ALL;
        struct snapshot *snapshot;
        TRY(capture(&session->process, &session->capture, &snapshot));
        session->model = model_create(snapshot);
    }
    return model_require(session->model, command->part);
}

/* What holds for the snapshot and its heap goes before the command's own warnings. */
static void describe_capture(const struct session *session, const struct command *command,
                             struct result *result)
{
    const struct model *model = session->model;
    string_list own = result->warnings;
    result->warnings = (string_list){0};
    string_list_merge(&result->warnings, &session->warnings);
    string_list_merge(&result->warnings, &model->snapshot->warnings);
    result->approximate = snapshot_is_approximate(model->snapshot);
    if (command->part >= MODEL_HEAP) {
        string_list_merge(&result->warnings, &model->heap->warnings);
        result->approximate |= model->heap->incomplete;
    }
    string_list_merge(&result->warnings, &own);
    string_list_deinit(&own);
    uint64_t microseconds = model->snapshot->pause / MICROSECOND;
    result->capture = json_pack("{s:f, s:b}", "pause_ms", (double)microseconds / 1000,
                                "approximate", result->approximate);
}

static void show_warnings(struct session *session, const struct result *result)
{
    size_t known = session->shown.count;
    string_list_merge(&session->shown, &result->warnings);
    for (size_t i = known; i < session->shown.count; i++)
        terminal_message("warning: ", session->shown.items[i]);
}

static struct error *print_result(struct session *session, const struct request *request,
                                  const struct result *result)
{
    const struct options *options = request->options;
    struct destination own = {0}, *destination = &session->destination;
    if (options->output && options != session->defaults)
        TRY(destination_open(destination = &own, options->output));
    struct output output = terminal_output(destination->file);
    output.top = request->top;
    output.top_given = options_has(options, OPTION_TOP);
    (options->json ? render_json : render_text)(&output, result);
    destination->has_result = !progress_interrupted();
    TRY(destination == &own ? destination_close(&own) : destination_flush(destination));
    return progress_end();
}

static struct error *check_limit(struct session *session, const struct options *options,
                                 const struct result *result)
{
    if (!is_known(result->total, "bytes") || result->approximate)
        return error_create(
            ERROR_FAILED, "--fail-over cannot judge %s, whose total is %s", result->command,
            is_known(result->total, "bytes") || result->approximate ? "approximate" : "unknown");
    uint64_t bytes = get_number(result->total, "bytes");
    if (bytes > options->fail_over) {
        AUTO_FREE char *message =
            format_text("the total of %s, %s, is over the limit of %s", result->command,
                        units_of(bytes, "byte").text, units_of(options->fail_over, "byte").text);
        terminal_message("", message);
        session->went_over = true;
    }
    return NULL;
}

static struct error *run_command(struct session *session, const struct command *command,
                                 struct request *request)
{
    const struct options *options = request->options;
    if (options != session->defaults && (options->given & OPTIONS_OF_SNAPSHOT)) {
        session_drop_snapshot(session);
        take_snapshot_options(session, options);
    }
    if (command->scope != SCOPE_NONE) {
        TRY(require_model(session, command));
        request->model = session->model;
    }
    request->top = options_has(options, OPTION_TOP) ? options->top
                   : options->json                  ? SIZE_MAX
                                                    : command->text_rows;
    CLEANUP(result_deinit) struct result result;
    result_init(&result, command->name);
    TRY(command->run(request, &result));
    if (request->model)
        describe_capture(session, command, &result);
    show_warnings(session, &result);
    if (result.view)
        TRY(print_result(session, request, &result));
    /* The command has printed its one object, and the verdict on it is for the exit code. */
    session->wants_json = false;
    return request->model && options_has(options, OPTION_FAIL_OVER)
               ? check_limit(session, options, &result)
               : NULL;
}

struct error *session_run(struct session *session, const struct options *options, size_t first)
{
    struct request request = {session, options, options->words.items + first + 1,
                              options->words.count - first - 1, .top = SIZE_MAX};
    const struct command *command;
    session->wants_json = options->json;
    TRY(commands_find(options->words.items[first], &command));
    if (options_has(options, OPTION_HELP)) {
        request.arguments = &command->name;
        request.argument_count = 1;
        TRY(commands_find("help", &command));
    } else {
        TRY(commands_check(command, options, request.argument_count));
    }
    session->command_name = command->name;
    return run_command(session, command, &request);
}

int session_report(struct session *session, struct error *error)
{
    enum error_code code = error->code;
    terminal_message("", error->message);
    if (session->wants_json && code != ERROR_USAGE) {
        struct output output = terminal_output(stdout);
        render_json_error(&output, session->command_name, error);
        fflush(stdout);
    }
    error_destroy(error);
    if (code == ERROR_NO_TARGET || code == ERROR_PERMISSION || code == ERROR_UNSUPPORTED)
        return EXIT_NO_TARGET;
    return code == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}
