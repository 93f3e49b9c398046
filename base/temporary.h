/* Temporary files, which are removed even if a signal ends the program. */
#ifndef BASE_TEMPORARY_H
#define BASE_TEMPORARY_H

#include "base/common.h"

/* Creates PATH.XXXXXX with mode 0600 and sets *NAME. Returns the fd, or -1 with errno set. */
int temporary_create(const char *path, char **name);

/* Renames the file to PATH, and frees and clears *NAME. On failure it only sets errno. */
bool temporary_rename(char **name, const char *path);

/* Removes the file, and frees and clears *NAME. *NAME may be NULL. errno is preserved. */
void temporary_remove(char **name);

/* For a signal handler that is about to end the program. */
void temporary_remove_all(void);

#endif
