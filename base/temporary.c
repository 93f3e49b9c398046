#include "base/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

/* Scripts can be nested, and each level can have one temporary file. */
enum { MAX_TEMPORARIES = 64 };

static char *volatile names[MAX_TEMPORARIES];

static bool replace_name(const char *old, char *new)
{
    for (size_t i = 0; i < MAX_TEMPORARIES; i++) {
        if (names[i] == old) {
            names[i] = new;
            return true;
        }
    }
    errno = EMFILE;
    return false;
}

static void forget(char **name)
{
    int cause = errno;
    replace_name(*name, NULL);
    free(*name);
    *name = NULL;
    errno = cause;
}

int temporary_create(const char *path, char **name)
{
    /* The name is listed before the file exists, and mkostemp completes it in place. */
    *name = format_text("%s.XXXXXX", path);
    int fd = replace_name(NULL, *name) ? mkostemp(*name, O_CLOEXEC) : -1;
    if (fd < 0)
        forget(name);
    return fd;
}

bool temporary_rename(char **name, const char *path)
{
    if (rename(*name, path) != 0)
        return false;
    forget(name);
    return true;
}

void temporary_remove(char **name)
{
    int cause = errno;
    if (*name) {
        unlink(*name);
        forget(name);
    }
    errno = cause;
}

void temporary_remove_all(void)
{
    for (size_t i = 0; i < MAX_TEMPORARIES; i++)
        if (names[i])
            unlink(names[i]);
}
