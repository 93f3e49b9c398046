#include "inspector/cli/prompt.h"

#include <fcntl.h>
#include <readline/history.h>
#include <readline/readline.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "inspector/cli/completion.h"
#include "inspector/cli/script.h"

enum { HISTORY_LINES = 1000 };

/* readline's callbacks take no context. */
static struct session *active;
static string_list matches;

static char *next_match(const char *text, int state)
{
    static size_t index;
    (void)text;
    index = state ? index + 1 : 0;
    return index < matches.count ? xstrdup(matches.items[index]) : NULL;
}

static char **complete(const char *text, int start, int end)
{
    (void)end;
    AUTO_FREE char *before = xstrndup(rl_line_buffer, (size_t)start);
    string_list_deinit(&matches);
    rl_attempted_completion_over = completion_find(active, before, text, &matches);
    return rl_completion_matches(text, next_match);
}

/* Ctrl-C at the prompt drops the line. */
static int on_signal(void)
{
    if (progress_interrupted()) {
        progress_set_interrupted(false);
        rl_crlf();
        rl_replace_line("", 1);
        rl_on_new_line();
        rl_redisplay();
    }
    return 0;
}

static char *make_prompt(const struct session *session)
{
    if (session->file) {
        AUTO_FREE char *name = text_printable(lbasename(session->file));
        return format_text("whymem %s> ", name);
    }
    if (!session->model)
        return format_text("whymem %d> ", session->process.pid);
    uint64_t now = clock_calendar(), age = now - MIN(now, session->model->snapshot->taken);
    return format_text("whymem %d (snapshot %s old)> ", session->process.pid,
                       age < SECOND ? "<1 s" : units_duration(age).text);
}

static void remember(const char *line, const char *path)
{
    const HIST_ENTRY *last = history_get(history_base + history_length - 1);
    if (!line[strspn(line, " \t")] || (last && strcmp(last->line, line) == 0))
        return;
    add_history(line);
    /* Appended at once, so that two open prompts do not overwrite each other's history. */
    AUTO_CLOSE int fd = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd >= 0)
        append_history(1, path);
}

/* A paste can hold several lines. */
static void run_lines(struct session *session, char *text, const char *history)
{
    struct error *error = NULL;
    for (char *line; !error && !session->finished && (line = strsep(&text, "\r\n"));) {
        remember(line, history);
        error = script_run_line(session, line);
    }
    if (error)
        session_report(session, error);
}

struct error *prompt_run(struct session *session)
{
    struct error *error = script_run_line(session, "why");
    if (error && !session->model && !session->survey && error->code != ERROR_INTERRUPTED)
        return error;
    if (error)
        session_report(session, error);
    fprintf(stderr, "\n`help` lists the commands.%s\n",
            session->file ? "" : " They use a snapshot; the process keeps running.");

    const char *home = getenv("HOME");
    AUTO_FREE char *history = home ? format_text("%s/.whymem_history", home) : NULL;
    active = session;
    rl_readline_name = "whymem";
    rl_outstream = isatty(STDOUT_FILENO) ? stdout : stderr;
    rl_completer_word_break_characters = " \t\"'";
    rl_completer_quote_characters = "\"'";
    rl_attempted_completion_function = complete;
    rl_signal_event_hook = on_signal;
    if (history && history_truncate_file(history, HISTORY_LINES) == 0)
        read_history(history);
    while (!session->finished) {
        progress_set_interrupted(false);
        AUTO_FREE char *prompt = make_prompt(session);
        AUTO_FREE char *text = readline(prompt);
        if (!text) {
            fputc('\n', rl_outstream);
            break;
        }
        progress_set_interrupted(false);
        run_lines(session, text, history);
    }
    string_list_deinit(&matches);
    session->went_over = false;
    return NULL;
}
