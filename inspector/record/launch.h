/* `whymem run`: executes a program with the recorder preloaded. */
#ifndef INSPECTOR_RECORD_LAUNCH_H
#define INSPECTOR_RECORD_LAUNCH_H

#include "base/error.h"

/* Sets the environment. Either size may be 0, for the default. */
struct error *launch_prepare(const char *program, uint64_t sample_bytes, uint64_t cap_bytes);

/* Why PROGRAM, as found in PATH, will not be recorded; or NULL. The caller frees the text. */
char *launch_foresee_loss(const char *program);

#endif
