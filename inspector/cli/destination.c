#include "inspector/cli/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/temporary.h"

static struct error *write_error(const char *path)
{
    return error_create(ERROR_FAILED, "cannot write %s: %s", path ? path : "the output",
                        strerror(errno));
}

/* The new file has the mode that the old one had, or that a shell would give it. */
static int open_temporary(const char *path, const struct stat *old, char **name)
{
    mode_t mask = umask(0);
    umask(mask);
    int fd = temporary_create(path, name);
    if (fd >= 0)
        fchmod(fd, old ? old->st_mode & ACCESSPERMS : DEFFILEMODE & ~mask);
    return fd;
}

struct error *destination_open(struct destination *destination, const char *path)
{
    *destination = (struct destination){.file = stdout};
    if (strcmp(path, "-") == 0)
        return NULL;
    /* A link may lead to a stream, as /dev/stdout does, so only a plain file is replaced. */
    struct stat old;
    bool exists = lstat(path, &old) == 0;
    char *temporary = NULL;
    int fd = !exists || S_ISREG(old.st_mode)
                 ? open_temporary(path, exists ? &old : NULL, &temporary)
                 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file) {
        temporary_remove(&temporary);
        return write_error(path);
    }
    *destination = (struct destination){file, xstrdup(path), temporary, .is_untouched = true};
    return NULL;
}

struct error *destination_begin(struct destination *destination)
{
    if (!destination->is_untouched)
        return NULL;
    if (file_is_input(destination->path))
        return destination_refuse(destination->path);
    /* This fails for a stream, which has no old contents. */
    (void)!ftruncate(fileno(destination->file), 0);
    destination->is_untouched = false;
    return NULL;
}

struct error *destination_refuse(const char *path)
{
    return error_create(ERROR_USAGE,
                        "that would write over %s, which whymem reads. Name another file", path);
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
    /* A special file is not opened as a test, because that would wake a FIFO's reader. */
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
        (destination->temporary && !temporary_rename(&destination->temporary, destination->path))) {
        clearerr(destination->file);
        return write_error(destination->path);
    }
    return NULL;
}

struct error *destination_close(struct destination *destination, struct error *earlier)
{
    bool failed = destination->path && fclose(destination->file) != 0;
    struct error *error = failed && !earlier ? write_error(destination->path) : earlier;
    temporary_remove(&destination->temporary);
    free(destination->path);
    *destination = (struct destination){.file = stdout};
    return error;
}
