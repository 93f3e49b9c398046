#include "inspector/cli/script.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/progress.h"
#include "inspector/target/core/saved.h"

#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

enum { MAX_SCRIPT_DEPTH = 16 };

/* A command that was pasted from a wiki or a chat often has no-break spaces. */
static size_t blank_length(const char *text)
{
    return starts_with(text, NO_BREAK_SPACE) ? strlen(NO_BREAK_SPACE)
                                             : *text && strchr(BLANKS, *text);
}

struct error *script_split(const char *line, string_list *words)
{
    AUTO_FREE char *word = xmalloc(strlen(line) + 1);
    for (const char *at = line;;) {
        while (blank_length(at))
            at += blank_length(at);
        if (!*at || *at == '#')
            return NULL;
        size_t length = 0;
        char quote = '\0';
        for (; *at && (quote || !blank_length(at)); at++) {
            if (quote ? *at == quote : *at == '"' || *at == '\'')
                quote = (char)(quote ? '\0' : *at);
            else
                word[length++] = *at;
        }
        if (quote)
            return error_create(ERROR_USAGE, "the quote %c is never closed", quote);
        VECTOR_PUSH(words, xstrndup(word, length));
    }
}

/* OPTIONS point into WORDS. They have no words if the line is blank. */
static struct error *parse_line(const struct options *defaults, const char *line,
                                string_list *words, struct options *options)
{
    options_inherit(options, defaults);
    TRY(script_split(line, words));
    TRY(options_parse(options, words->items, words->count));
    commands_expand_alias(&options->words, 0);
    uint64_t misplaced = options->given & OPTIONS_OF_COMMAND_LINE;
    if (misplaced)
        return error_create(ERROR_USAGE, "%s works only on whymem's own command line",
                            option_table[__builtin_ctzll(misplaced)].name);
    if (words->count && !options->words.count)
        return error_create(ERROR_USAGE, "options need a command, as in `why %s`", words->items[0]);
    return NULL;
}

struct error *script_run_action(struct session *session, const struct options *defaults,
                                const char *line)
{
    CLEANUP(string_list_deinit) string_list words = {0};
    CLEANUP(options_deinit) struct options options;
    TRY(parse_line(defaults, line, &words, &options));
    return words.count ? session_run(session, &options, 0) : NULL;
}

struct error *script_run_line(struct session *session, const char *line)
{
    return script_run_action(session, session->defaults, line);
}

struct error *script_prepare_action(struct session *session, const char *line, bool *reads_snapshot)
{
    CLEANUP(string_list_deinit) string_list words = {0};
    CLEANUP(options_deinit) struct options options;
    TRY(parse_line(session->defaults, line, &words, &options));
    if (!words.count)
        return error_create(ERROR_USAGE, "the command is empty");
    const struct command *command;
    TRY(commands_find(options.words.items[0], &command));
    TRY(commands_check(command, &options, options.words.count - 1));
    TRY(session_check_output(session, &options, 0));
    if (options_has(&options, OPTION_OUTPUT))
        TRY(destination_check(options.output));
    if (command->run == command_save)
        TRY(saved_check_place(options.words.items[1], 0));
    *reads_snapshot = !options.group && !options_has(&options, OPTION_FOR) &&
                      (command->run == command_source || command->run == command_diff ||
                       command->run == command_report ||
                       (command->scope != SCOPE_NONE && !command->takes_own_snapshots));
    if (*reads_snapshot)
        session_take_snapshot_options(session, &options);
    return NULL;
}

static struct error *run_stream(struct session *session, FILE *file, const char *name)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0, number = 0;
    for (ssize_t length; !session->finished && (length = getline(&line, &capacity, file)) >= 0;) {
        char *text = line + (starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
        struct error *error = progress_end();
        number++;
        if (!error && strlen(line) != (size_t)length)
            error = error_create(ERROR_USAGE,
                                 "the file is binary or UTF-16. Save the script as UTF-8 text");
        /* A bare carriage return ends a line too. */
        for (char *part; !error && !session->finished && (part = strsep(&text, "\r"));) {
            error = script_run_line(session, part);
            number += !error && text && *text && *text != '\n';
        }
        if (error)
            return error_prefix(error, "%s, line %zu", name, number);
    }
    if (ferror(file))
        return error_create(ERROR_FAILED, "cannot read %s: %s", name, strerror(errno));
    return NULL;
}

static bool is_standard_input(const char *path)
{
    struct stat input, file;
    return path &&
           (strcmp(path, "-") == 0 || (fstat(STDIN_FILENO, &input) == 0 && stat(path, &file) == 0 &&
                                       input.st_dev == file.st_dev && input.st_ino == file.st_ino));
}

struct error *script_run_file(struct session *session, const char *path)
{
    if (session->running_scripts.count == MAX_SCRIPT_DEPTH)
        return error_create(ERROR_FAILED, "scripts are nested %d deep. Does %s run itself?",
                            MAX_SCRIPT_DEPTH, path);
    bool is_input = strcmp(path, "-") == 0;
    if (is_standard_input(session->file) && is_standard_input(path))
        return error_create(
            ERROR_USAGE, "the core comes from standard input, so commands cannot come from there "
                         "too. Give a command, as in `whymem - why`, or use -e or -f FILE");
    FILE *file = is_input ? stdin : fopen(path, "re");
    if (!file)
        return error_create(ERROR_FAILED, "cannot read the script %s: %s", path, strerror(errno));
    VECTOR_PUSH(&session->running_scripts, is_input ? "/dev/stdin" : path);
    struct error *error = run_stream(session, file, is_input ? "standard input" : path);
    session->running_scripts.count--;
    if (!is_input)
        fclose(file);
    return error;
}
