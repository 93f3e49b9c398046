#include "inspector/cli/session.h"

#include "base/clock.h"
#include "base/progress.h"
#include "base/units.h"
#include "inspector/cli/terminal.h"
#include "inspector/target/core/core.h"
#include "inspector/target/jit_map.h"

void session_take_snapshot_options(struct session *session, const struct options *options)
{
    struct capture_options *capture = &session->capture;
    bool all = options == session->defaults;
    if (all || options_has(options, OPTION_MAX_PAUSE))
        capture->max_pause = options->max_pause;
    if (all || options_has(options, OPTION_MAX_MEMORY))
        capture->max_memory = options->max_memory;
    if (all || options_has(options, OPTION_SPILL_DIR))
        capture->spill_directory = names_keep(&session->paths, options->spill_directory);
    if (options->sysroot)
        capture->sysroot = names_keep(&session->paths, options->sysroot);
    if (options->executable)
        capture->executable = names_keep(&session->paths, options->executable);
    if (options->perf_map)
        capture->perf_map = names_keep(&session->paths, options->perf_map);
    if (options_has(options, OPTION_FORK) || options_has(options, OPTION_TRACK)) {
        capture->fork = options_has(options, OPTION_FORK);
        capture->track = options_has(options, OPTION_TRACK);
    }
    capture->force |= options_has(options, OPTION_FORCE);
    capture->swapped |= options_has(options, OPTION_SWAPPED);
    VECTOR_EACH (directory, &options->debug_directories)
        string_list_add(&session->debug_directories, "%s", *directory);
    capture->debug_directories = &session->debug_directories;
}

void session_init(struct session *session, const struct options *defaults)
{
    *session = (struct session){.defaults = defaults,
                                .destination = {.file = stdout},
                                .wants_json = defaults->format == FORMAT_JSON};
    session_take_snapshot_options(session, defaults);
}

void session_deinit(struct session *session)
{
    session_drop_snapshot(session);
    names_deinit(&session->paths);
    string_list_deinit(&session->debug_directories);
    string_list_deinit(&session->warnings);
    VECTOR_DEINIT(&session->running_scripts);
}

void session_drop_snapshot(struct session *session)
{
    model_destroy(session->model);
    session->model = NULL;
    session->is_caught = false;
    if (session->survey)
        session->destroy_survey(session->survey);
    session->survey = NULL;
    string_list_deinit(&session->shown);
}

/* Leaves the session without a model if there is a trigger that does not fire. */
static struct error *open_model(struct session *session)
{
    const struct capture_options *options = &session->capture;
    struct snapshot *snapshot;
    TRY(session->file ? core_open(session->file, options, &snapshot)
                      : runtimes_capture(&session->process, options, &snapshot));
    struct error *error =
        snapshot && options->perf_map ? jit_map_open(snapshot, options->perf_map) : NULL;
    if (error)
        snapshot_destroy(snapshot);
    else if (snapshot)
        session->model = model_create(snapshot);
    return error;
}

struct error *session_require_model(struct session *session, enum snapshot_scope scope,
                                    enum model_part part)
{
    if (!session->model) {
        /* Later commands share the snapshot, so only a single command may take a partial one. */
        session->capture.scope = session->is_one_command ? scope : SCOPE_ALL;
        TRY(open_model(session));
    }
    return model_require(session->model, part);
}

struct error *session_catch(struct session *session, const struct capture_trigger *trigger)
{
    session_drop_snapshot(session);
    session->capture.scope = SCOPE_ALL;
    session->capture.trigger = trigger;
    struct error *error = open_model(session);
    session->capture.trigger = NULL;
    session->is_caught = session->model;
    return error;
}

struct error *session_require_process(const struct session *session, const char *what)
{
    return session->file ? error_create(ERROR_FAILED,
                                        "%s needs a running process, and %s is a file. To compare "
                                        "two files, use `whymem LATER diff EARLIER`",
                                        what, session->file)
                         : NULL;
}

struct error *session_wait(struct session *session, uint64_t duration)
{
    session_drop_snapshot(session);
    progress_begin("Waiting", duration);
    uint64_t start = clock_now(), passed = 0, step = 0;
    while (passed < duration && progress_advance(step)) {
        clock_sleep(MIN(duration - passed, 100 * MILLISECOND));
        step = clock_now() - start - passed;
        passed += step;
    }
    return progress_end();
}

/* The doubts go before the command's own warnings. */
void session_describe_capture(const struct session *session, const struct command *command,
                              struct result *result)
{
    const struct model *model = session->model;
    string_list own = result->warnings;
    result->warnings = (string_list){0};
    string_list_merge(&result->warnings, &session->warnings);
    unsigned topics = commands_topics(command) | result->topics;
    doubts_warn(&model->doubts, topics, "", &result->warnings);
    result->approximate |= doubts_make_approximate(&model->doubts, topics);
    string_list_merge(&result->warnings, &own);
    string_list_deinit(&own);
    const char *path = model->snapshot->executable_path;
    result->program = path ? lbasename(path) : model->snapshot->name;
    result->taken = model->snapshot->taken;
    result_set_capture(result, model->snapshot->pause / MICROSECOND,
                       capture_method_name(model->snapshot->method));
}

static void show_warnings(struct session *session, const struct result *result)
{
    size_t known = session->shown.count;
    string_list_merge(&session->shown, &result->warnings);
    for (size_t i = known; i < session->shown.count; i++)
        terminal_message("warning: ", session->shown.items[i]);
}

static struct error *print_to(struct destination *destination, const struct request *request,
                              const struct result *result)
{
    static void (*const renderers[])(const struct output *, const struct result *) = {
        [FORMAT_TEXT] = render_text,
        [FORMAT_JSON] = render_json,
        [FORMAT_COLLAPSED] = render_collapsed,
        [FORMAT_PPROF] = render_pprof,
        [FORMAT_PROMETHEUS] = render_prometheus};
    TRY(destination_begin(destination));
    struct output output = terminal_output(destination->file);
    output.top = request->top;
    output.top_given = options_has(request->options, OPTION_TOP);
    renderers[request->options->format](&output, result);
    TRY(progress_end());
    return destination_commit(destination);
}

struct error *session_print(const struct request *request, const struct result *result)
{
    const struct options *options = request->options;
    if (options_want_stacks(options))
        TRY(result_require_total(result));
    if (options->format != FORMAT_PROMETHEUS || !options->output)
        return print_to(request->destination, request, result);
    /* Each tick replaces the file. */
    struct destination fresh;
    TRY(destination_open_public(&fresh, options->output));
    return destination_close(&fresh, print_to(&fresh, request, result));
}

static struct error *check_limit(struct session *session, const struct options *options,
                                 const struct result *result)
{
    if (!is_known(result->total, "bytes") || result->approximate)
        return error_create(
            ERROR_FAILED, "--fail-over cannot judge %s, because its total is %s", result->command,
            is_known(result->total, "bytes") || result->approximate ? "approximate" : "unknown");
    uint64_t bytes = get_number(result->total, "bytes");
    uint64_t unexplained = get_number(result->total, "unexplained_bytes") +
                           get_number(result->total, "unwalked_bytes");
    if (unexplained && bytes <= options->fail_over && bytes + unexplained > options->fail_over)
        return error_create(ERROR_FAILED, "--fail-over cannot judge %s, since %s more may be lost",
                            result->command, units_size(unexplained).text);
    if ((int64_t)bytes > (int64_t)options->fail_over) {
        AUTO_FREE char *message =
            format_text("the total of %s, %s, is over the limit of %s", result->command,
                        units_of(bytes, "byte").text, units_of(options->fail_over, "byte").text);
        terminal_message("", message);
        session->went_over = true;
    }
    return NULL;
}

struct error *session_emit(const struct request *request, struct result *result)
{
    struct session *session = request->session;
    bool is_of_target = request->command->scope != SCOPE_NONE && result->view;
    if (is_of_target && session->model && !request->group && result->view != &view_record)
        session_describe_capture(session, request->command, result);
    show_warnings(session, result);
    if (result->view)
        TRY(session_print(request, result));
    struct error *error = is_of_target && options_has(request->options, OPTION_FAIL_OVER)
                              ? check_limit(session, request->options, result)
                              : NULL;
    /* The command has printed its JSON object, so this error must not print a second one. */
    session->wants_json &= !error;
    return error;
}

/* A command that reads only one process takes the first of the group. */
static struct error *choose_group(struct request *request, struct result *result)
{
    const struct session *session = request->session;
    const struct options *options = request->options;
    bool is_container = session->group == GROUP_CONTAINER && options->group == GROUP_CGROUP;
    enum process_group group = options->group && !is_container ? options->group : session->group;
    if (!group || request->command->scope == SCOPE_NONE)
        return NULL;
    if (session->file)
        return error_create(ERROR_USAGE, "%s needs running processes, and %s is a file of one",
                            group == GROUP_TREE ? "--tree" : "--cgroup", session->file);
    const char *obstacle =
        commands_family_obstacle(request->command, options, request->argument_count);
    if (obstacle)
        string_list_add(&result->warnings,
                        "`%s` is about one process, so this is only pid %d. For another, give its "
                        "pid as the target",
                        obstacle, session->process.pid);
    request->group = obstacle ? GROUP_ALONE : group;
    return NULL;
}

static struct error *run_command(struct request *request)
{
    struct session *session = request->session;
    const struct command *command = request->command;
    const struct options *options = request->options;
    if (options->format == FORMAT_PPROF && isatty(fileno(request->destination->file)))
        return error_create(
            ERROR_USAGE, "a pprof profile is binary, and not for a terminal. Give -o FILE.pb.gz");
    progress_postpone();
    if (options != session->defaults && (options->given & OPTIONS_OF_SNAPSHOT) &&
        !session->is_caught) {
        session_drop_snapshot(session);
        session_take_snapshot_options(session, options);
    }
    session->is_caught = false;
    CLEANUP(result_deinit) struct result result;
    result_init(&result, command->name);
    TRY(choose_group(request, &result));
    if (command->scope != SCOPE_NONE && !command->takes_own_snapshots && !request->group) {
        TRY(session_require_model(session, command->scope, command->part));
        request->model = session->model;
    }
    request->top = options_has(options, OPTION_TOP) ? options->top
                   : options->format != FORMAT_TEXT ? SIZE_MAX
                                                    : command->text_rows;
    TRY((request->group ? command->run_family : command->run)(request, &result));
    return session_emit(request, &result);
}

static bool is_read(const struct session *session, const struct options *options, const char *path)
{
    const char *const inputs[] = {session->file,       options->base,
                                  options->executable, session->capture.executable,
                                  options->perf_map,   session->capture.perf_map};
    bool found =
        session->file && strcmp(session->file, "-") == 0 && file_is_same(path, "/dev/stdin");
    for (size_t i = 0; i < ARRAY_SIZE(inputs); i++)
        found |= file_is_same(path, inputs[i]);
    VECTOR_EACH (script, &session->defaults->scripts)
        found |= script->is_file && file_is_same(path, script->text);
    VECTOR_EACH (script, &session->running_scripts)
        found |= file_is_same(path, *script);
    return found;
}

struct error *session_check_output(const struct session *session, const struct options *options,
                                   size_t first)
{
    const struct command *command = NULL;
    const word_list *words = &options->words;
    if (first + 1 < words->count)
        error_destroy(commands_find(words->items[first], &command));
    const char *argument = command ? words->items[first + 1] : NULL;
    bool is_saved = command && command->run == command_save;
    if (is_saved && is_read(session, options, argument))
        return destination_refuse(argument);
    const char *output = options->output ? options->output : session->defaults->output;
    bool names_file =
        is_saved || (command && (command->run == command_diff || command->run == command_source));
    if (is_read(session, options, output) || (names_file && file_is_same(output, argument)))
        return destination_refuse(output);
    return NULL;
}

struct error *session_run(struct session *session, const struct options *options, size_t first)
{
    struct request request = {session,
                              NULL,
                              options,
                              &session->destination,
                              options->words.items + first + 1,
                              options->words.count - first - 1,
                              .top = SIZE_MAX};
    const struct command *command;
    struct options plain = *options; /* for help, which has only text and JSON */
    session->wants_json = options->format == FORMAT_JSON;
    TRY(commands_find(options->words.items[first], &command));
    if (options_has(options, OPTION_HELP)) {
        request.arguments = &command->name;
        request.argument_count = 1;
        TRY(commands_find("help", &command));
        plain.format = options->format == FORMAT_JSON ? FORMAT_JSON : FORMAT_TEXT;
        request.options = &plain;
    } else {
        TRY(commands_check(command, options, request.argument_count));
    }
    session->command_name = command->name;
    request.command = command;
    struct destination own = {.file = stdout};
    TRY(session_check_output(session, options, first));
    if (options->output && options != session->defaults && !commands_keeps_file(command, options))
        TRY(destination_open(request.destination = &own, options->output));
    return destination_close(&own, run_command(&request));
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
