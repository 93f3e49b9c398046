/* Where results go: standard output, or the file of -o, which a failure leaves as it was. */
#ifndef INSPECTOR_CLI_DESTINATION_H
#define INSPECTOR_CLI_DESTINATION_H

#include <stdio.h>

#include "base/error.h"

struct destination {
    FILE *file;
    char *path;        /* NULL for standard output */
    char *temporary;   /* that takes the path's place with the first result; NULL from then on */
    bool is_untouched; /* the file at the path is still as it was */
};

struct error *destination_open(struct destination *destination, const char *path);

/* For a file that another user's program may read at any moment, even through a link. */
struct error *destination_open_public(struct destination *destination, const char *path);

/* Whether it could be opened now. Nothing changes. */
struct error *destination_check(const char *path);

/* Before each result. Fails if the file has turned out to be one that whymem reads. */
struct error *destination_begin(struct destination *destination);

/* The error for such a file. */
struct error *destination_refuse(const char *path);

/* After each whole result. Reports a write that has failed. */
struct error *destination_commit(struct destination *destination);

/* Removes a file that has had no whole result. Returns EARLIER, unless that is NULL. */
struct error *destination_close(struct destination *destination, struct error *earlier);

#endif
