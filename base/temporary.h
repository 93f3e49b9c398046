/* Files that are to be renamed or removed, and must not be left behind by a signal. */
#ifndef BASE_TEMPORARY_H
#define BASE_TEMPORARY_H

#include "base/common.h"

/* Creates PATH.XXXXXX with mode 0600. Returns its descriptor and sets *NAME, or -1 with errno set.
 */
int temporary_create(const char *path, char **name);

/* Gives the file its place, and frees and clears *NAME. On failure only errno is set. */
bool temporary_rename(char **name, const char *path);

/* Removes the file, and frees and clears *NAME. That may be NULL already. errno is kept. */
void temporary_remove(char **name);

/* For a signal handler that is about to end the program. */
void temporary_remove_all(void);

#endif
