#include "inspector/cli/terminal.h"

#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "base/progress.h"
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

/* A second Ctrl-C ends whymem, should the first have come during a wait for a debuginfod server. */
static void interrupt(int number)
{
    if (progress_interrupted()) {
        signal(number, SIG_DFL);
        raise(number);
    }
    progress_set_interrupted(true);
}

void terminal_init(void)
{
    setlocale(LC_CTYPE, "");
    /* A write past `ulimit -f` then fails like one to a full disk, and is cleaned up after. */
    signal(SIGXFSZ, SIG_IGN);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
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
