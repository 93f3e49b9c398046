#include "inspector/cli/terminal.h"

#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "base/progress.h"
#include "base/temporary.h"
#include "base/text.h"

enum { PROSE_WIDTH = 100, BAR_WIDTH = 24 };

static bool is_capable(FILE *file)
{
    const char *name = getenv("TERM");
    return isatty(fileno(file)) && !(name && strcmp(name, "dumb") == 0);
}

static void show_progress(const char *task, double fraction)
{
    int filled = (int)(fraction * BAR_WIDTH);
    if (task)
        fprintf(stderr, "\r%s [%-*.*s] %3.0f%%\033[K", task, BAR_WIDTH, filled,
                "########################", 100 * fraction);
    else
        fputs("\r\033[K", stderr);
}

static void end_by_signal(int number)
{
    temporary_remove_all();
    signal(number, SIG_DFL);
    raise(number);
    /* The first process of a container is not ended by its own signal. */
    _exit(128 + number);
}

/* A second Ctrl-C ends whymem, in case the first came during a wait for a debuginfod server. */
static void interrupt(int number)
{
    if (progress_interrupted())
        end_by_signal(number);
    progress_set_interrupted(true);
}

static void handle(int number, void (*handler)(int))
{
    sigaction(number,
              &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART | SA_NODEFER},
              NULL);
}

void terminal_init(void)
{
    setlocale(LC_CTYPE, "");
    /* A write past `ulimit -f` then fails like one to a full disk, and gets the same cleanup. */
    signal(SIGXFSZ, SIG_IGN);
    handle(SIGINT, interrupt);
    static const int endings[] = {SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    /* A signal that is ignored, as under nohup, stays ignored. */
    struct sigaction old;
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            handle(endings[i], end_by_signal);
    if (is_capable(stderr))
        progress_set_display(show_progress);
}

struct output terminal_output(FILE *file)
{
    const char *no_colour = getenv("NO_COLOR");
    struct winsize window = {0};
    ioctl(fileno(file), TIOCGWINSZ, &window);
    return (struct output){.file = file,
                           .top = SIZE_MAX,
                           .colour = is_capable(file) && !(no_colour && *no_colour),
                           .unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0,
                           .width = MIN(window.ws_col, PROSE_WIDTH)};
}

void terminal_message(const char *prefix, const char *message)
{
    AUTO_FREE char *printable = text_printable(message);
    fflush(stdout);
    fprintf(stderr, "whymem: %s%s%s\n", prefix, printable, ends_with(printable, "?") ? "" : ".");
}
