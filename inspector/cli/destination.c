#include "inspector/cli/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

static struct error *write_error(const char *path)
{
    return error_create(ERROR_FAILED, "cannot write %s: %s", path ? path : "the output",
                        strerror(errno));
}

/* The new file has the mode that the old one had, or that a shell would give it. */
static FILE *open_temporary(char *template, const struct stat *old)
{
    mode_t mask = umask(0);
    umask(mask);
    int fd = mkostemp(template, O_CLOEXEC);
    if (fd >= 0)
        fchmod(fd, old ? old->st_mode & ACCESSPERMS : DEFFILEMODE & ~mask);
    return fd < 0 ? NULL : fdopen(fd, "w");
}

struct error *destination_open(struct destination *destination, const char *path)
{
    *destination = (struct destination){.file = stdout};
    if (strcmp(path, "-") == 0)
        return NULL;
    /* A link may lead to a stream, as /dev/stdout does, so only a plain file is replaced. */
    struct stat old;
    bool exists = lstat(path, &old) == 0;
    char *temporary = !exists || S_ISREG(old.st_mode) ? format_text("%s.XXXXXX", path) : NULL;
    FILE *file = temporary ? open_temporary(temporary, exists ? &old : NULL) : fopen(path, "we");
    if (!file) {
        struct error *error = write_error(path);
        free(temporary);
        return error;
    }
    *destination = (struct destination){file, xstrdup(path), temporary};
    return NULL;
}

struct error *destination_open_public(struct destination *destination, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    TRY(destination_open(destination, real ? real : path));
    if (destination->temporary)
        fchmod(fileno(destination->file), S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
    return NULL;
}

struct error *destination_check(const char *path)
{
    /* What is not replaced is opened in place, which would empty it or wake a FIFO's reader. */
    struct stat old;
    if (strcmp(path, "-") != 0 && lstat(path, &old) == 0 && !S_ISREG(old.st_mode)) {
        if (stat(path, &old) != 0)
            return NULL;
        errno = EISDIR;
        return S_ISDIR(old.st_mode) || access(path, W_OK) != 0 ? write_error(path) : NULL;
    }
    struct destination trial;
    TRY(destination_open(&trial, path));
    return destination_close(&trial, NULL);
}

struct error *destination_commit(struct destination *destination)
{
    if (fflush(destination->file) != 0 || ferror(destination->file) ||
        (destination->temporary && rename(destination->temporary, destination->path) != 0)) {
        clearerr(destination->file);
        return write_error(destination->path);
    }
    free(destination->temporary);
    destination->temporary = NULL;
    return NULL;
}

struct error *destination_close(struct destination *destination, struct error *earlier)
{
    bool failed = destination->path && fclose(destination->file) != 0;
    struct error *error = failed && !earlier ? write_error(destination->path) : earlier;
    if (destination->temporary)
        unlink(destination->temporary);
    free(destination->path);
    free(destination->temporary);
    *destination = (struct destination){.file = stdout};
    return error;
}
