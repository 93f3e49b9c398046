/* Commands as lines of text: from the prompt, -e, a file or standard input. */
#ifndef INSPECTOR_CLI_SCRIPT_H
#define INSPECTOR_CLI_SCRIPT_H

#include "inspector/cli/session.h"

/* Splits LINE at blanks. Quotes keep a word together, and # begins a comment. */
struct error *script_split(const char *line, string_list *words);

/* A line with no words does nothing. */
struct error *script_run_line(struct session *session, const char *line);

/* Finds what is wrong with the command of --then, without running it. If it will read the session's
 * snapshot, the session takes its snapshot options now. */
struct error *script_prepare_action(struct session *session, const char *line,
                                    bool *reads_snapshot);

/* Runs the command of --then, with the output options of DEFAULTS. */
struct error *script_run_action(struct session *session, const struct options *defaults,
                                const char *line);

/* "-" is standard input. Stops at the first error, and names its line. */
struct error *script_run_file(struct session *session, const char *path);

#endif
