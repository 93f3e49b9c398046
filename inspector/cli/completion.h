/* What can come next on a line of the prompt. It never takes a snapshot or builds a model. */
#ifndef INSPECTOR_CLI_COMPLETION_H
#define INSPECTOR_CLI_COMPLETION_H

#include "inspector/cli/session.h"

/* Appends the words that begin with WORD and may follow BEFORE. Returns false if it is a path. */
bool completion_find(const struct session *session, const char *before, const char *word,
                     string_list *out);

#endif
