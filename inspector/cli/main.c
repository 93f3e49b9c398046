/* Reads the command line, and runs one command, the scripts or the prompt. */
#include <sys/resource.h>
#include <sys/stat.h>

#include "inspector/cli/prompt.h"
#include "inspector/cli/script.h"
#include "inspector/cli/terminal.h"

#define VERSION "0.1.0"

static bool is_command(const char *word)
{
    const struct command *command;
    struct error *error = commands_find(word, &command);
    error_destroy(error);
    return !error;
}

static bool is_file(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && !S_ISDIR(file.st_mode);
}

/* gdb's order, `whymem PROGRAM CORE`, means `whymem CORE --exe PROGRAM`. */
static struct error *take_program(struct session *session, struct options *options)
{
    word_list *words = &options->words;
    if (words->count < 2 || is_command(words->items[1]) || !is_file(words->items[0]))
        return NULL;
    const char *core = words->items[1];
    if (strcmp(core, "-") != 0 && !is_file(core))
        return strpbrk(core, "/.") ? error_create(ERROR_NO_TARGET, "there is no file %s", core)
                                   : NULL;
    if (options->executable)
        return error_create(ERROR_USAGE, "the program is named twice. Leave out --exe or %s",
                            words->items[0]);
    session->capture.executable = options->executable = words->items[0];
    memmove(words->items, words->items + 1, --words->count * sizeof *words->items);
    return NULL;
}

/* Finds usage errors before the target is touched. */
static struct error *check_usage(struct session *session, const struct options *options,
                                 bool *keeps_file)
{
    const word_list *words = &options->words;
    if (!words->count)
        return error_create(ERROR_USAGE,
                            "name a target, as in `whymem PID why`. See `whymem help`");
    if (words->count == 1) {
        uint64_t stray = (options->given & OPTIONS_OF_SOME) |
                         (options->format > FORMAT_JSON ? OPTION_BIT(OPTION_FORMAT) : 0);
        return stray ? error_create(
                           ERROR_USAGE,
                           "%s belongs to one command. Write it in the same -e as that command",
                           option_table[__builtin_ctzll(stray)].name)
                     : NULL;
    }
    if (is_command(words->items[0]) && !is_command(words->items[1]))
        return error_create(ERROR_USAGE, "the target comes first: whymem %s %s", words->items[1],
                            words->items[0]);
    if (options->scripts.count)
        return error_create(ERROR_USAGE,
                            "'%s' is outside -e. Put each whole command in quotes after its own -e",
                            words->items[1]);
    const struct command *command;
    TRY(commands_find(words->items[1], &command));
    session->command_name = command->name;
    session->is_one_command = command->run != command_source;
    *keeps_file = commands_keeps_file(command, options);
    return commands_check(command, options, words->count - 2);
}

static struct error *open_target(struct session *session, const char *text)
{
    /* Every module's file stays open, and a large program has a thousand. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (strcmp(text, "-") == 0) {
        session->file = text;
        return NULL;
    }
    /* A folder or a program in this directory often has the name of the process that is meant. */
    struct stat file;
    if (text[strspn(text, "0123456789")] && stat(text, &file) == 0) {
        bool may_be_name = !strchr(text, '/') && (file.st_mode & S_IXUSR);
        struct error *as_name =
            may_be_name ? process_find(text, &session->warnings, &session->process, &session->group)
                        : NULL;
        session->file = !may_be_name || as_name ? text : NULL;
        error_destroy(as_name);
        if (session->file)
            return NULL;
    }
    pid_t reader_tid;
    struct error *error =
        process_find(text, &session->warnings, &session->process, &session->group);
    if (error && is_command(text)) {
        error_destroy(error);
        return error_create(ERROR_USAGE, "%s needs a target: whymem PID %s", text, text);
    }
    /* The others of a family may be readable even if its first process is not. */
    return error || session->group || session->defaults->group
               ? error
               : process_open(&session->process, &reader_tid);
}

static struct error *run_help(struct session *session, struct options *options)
{
    const char *topic = NULL;
    VECTOR_EACH (word, &options->words)
        topic = !topic && is_command(*word) ? *word : topic;
    options->words.count = 0;
    VECTOR_PUSH(&options->words, topic ? topic : "help");
    if (!topic)
        options->given = 0;
    return session_run(session, options, 0);
}

static struct error *run(struct session *session, struct options *options)
{
    if (options->words.count && strcmp(options->words.items[0], "help") == 0)
        commands_expand_alias(&options->words, 0);
    if (options_has(options, OPTION_VERSION)) {
        puts("whymem " VERSION);
        return NULL;
    }
    if (options_has(options, OPTION_HELP))
        return run_help(session, options);
    if (options->words.count && strcmp(options->words.items[0], "help") == 0)
        return session_run(session, options, 0);
    bool keeps_file = false;
    TRY(take_program(session, options));
    commands_expand_alias(&options->words, 1);
    TRY(check_usage(session, options, &keeps_file));
    TRY(open_target(session, options->words.items[0]));
    session->capture.kept_core->path = options->words.items[0];
    TRY(session_check_output(session, options, 1));
    if (options->output && !keeps_file)
        TRY(destination_open(&session->destination, options->output));

    if (options->words.count > 1)
        return session_run(session, options, 1);
    if (!options->scripts.count)
        return isatty(STDIN_FILENO) ? prompt_run(session) : script_run_file(session, "-");
    for (size_t i = 0; i < options->scripts.count && !session->finished; i++) {
        const struct script_source *source = &options->scripts.items[i];
        TRY(source->is_file ? script_run_file(session, source->text)
                            : script_run_line(session, source->text));
    }
    return NULL;
}

int main(int argc, char **argv)
{
    xmalloc_set_program_name("whymem");

    CLEANUP(options_deinit) struct options options;
    CLEANUP(session_deinit) struct session session;
    options_init(&options);
    struct error *error = options_parse(&options, argv + 1, (size_t)argc - 1);
    session_init(&session, &options);
    struct expanded_core piped_core = {0};
    session.capture.kept_core = &piped_core;
    /* The program must get the signals and the locale that whymem was started with. */
    if (!error && options.words.count && strcmp(options.words.items[0], "run") == 0 &&
        !options_has(&options, OPTION_HELP))
        error = command_run(&options);
    terminal_init();
    if (!error)
        error = run(&session, &options);
    int status = error               ? session_report(&session, error)
                 : session.went_over ? EXIT_OVER
                                     : EXIT_SUCCESS;
    error = destination_close(&session.destination, NULL);
    return error ? session_report(&session, error) : status;
}
