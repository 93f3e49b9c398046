/* Where results go: standard output, or the file of -o, which a failure leaves as it was. */
#ifndef INSPECTOR_CLI_DESTINATION_H
#define INSPECTOR_CLI_DESTINATION_H

#include <stdio.h>

#include "base/error.h"

struct destination {
    FILE *file;
    char *path;      /* NULL for standard output */
    char *temporary; /* that takes the path's place at the end; NULL for a device or a pipe */
    bool has_result; /* a whole one has been written */
};

struct error *destination_open(struct destination *destination, const char *path);

/* Reports a write that has failed. */
struct error *destination_flush(struct destination *destination);

/* Puts the file in its place if it has a result, and otherwise removes it. */
struct error *destination_close(struct destination *destination);

#endif
