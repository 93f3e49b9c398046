/* Where results go: standard output or the -o file. A failure leaves that file unchanged. */
#ifndef INSPECTOR_CLI_DESTINATION_H
#define INSPECTOR_CLI_DESTINATION_H

#include <stdio.h>

#include "base/error.h"

struct destination {
    FILE *file;
    char *path;        /* NULL for standard output */
    char *temporary;   /* renamed to the path after the first result, and NULL after that */
    bool is_untouched; /* the file at the path is still as it was */
};

struct error *destination_open(struct destination *destination, const char *path);

/* For a file that another user's program may read at any moment, even through a link. */
struct error *destination_open_public(struct destination *destination, const char *path);

/* Checks that PATH could be opened now, without changing it. */
struct error *destination_check(const char *path);

/* Call before each result. Fails if the file has turned out to be an input. */
struct error *destination_begin(struct destination *destination);

/* The error for an output that is also an input. */
struct error *destination_refuse(const char *path);

/* Call after each complete result. Reports a write that has failed. */
struct error *destination_commit(struct destination *destination);

/* Removes the temporary file if no result was completed. Returns EARLIER if it is not NULL. */
struct error *destination_close(struct destination *destination, struct error *earlier);

#endif
