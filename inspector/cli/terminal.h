/* What depends on whether a person is watching: colour, width, progress and Ctrl-C. */
#ifndef INSPECTOR_CLI_TERMINAL_H
#define INSPECTOR_CLI_TERMINAL_H

#include "inspector/report/render.h"

/* Makes Ctrl-C interrupt the work at hand, and shows progress if standard error is a terminal. */
void terminal_init(void);

struct output terminal_output(FILE *file);

/* Writes "whymem: PREFIX MESSAGE" to standard error. The message may hold the target's text. */
void terminal_message(const char *prefix, const char *message);

#endif
