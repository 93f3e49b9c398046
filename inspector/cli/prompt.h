/* The interactive prompt. */
#ifndef INSPECTOR_CLI_PROMPT_H
#define INSPECTOR_CLI_PROMPT_H

#include "inspector/cli/session.h"

/* Opens with `why`, and returns when the user leaves. Fails only if the target cannot be opened. */
struct error *prompt_run(struct session *session);

#endif
