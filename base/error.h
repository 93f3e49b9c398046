/*
 * Errors are returned values. A function that can fail returns NULL on success, and otherwise an
 * error that the caller owns. The message names the cause and, where there is one, the cure.
 */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "base/common.h"

enum error_code {
    ERROR_FAILED,      /* a command could not do its work */
    ERROR_USAGE,       /* the request itself is wrong */
    ERROR_INTERRUPTED, /* Ctrl-C */
    ERROR_NO_MEMORY,   /* the work fits neither in memory nor on disk */
    ERROR_NO_TARGET,   /* the target does not exist, or has exited */
    ERROR_PERMISSION,  /* the target exists, but may not be read */
    ERROR_UNSUPPORTED, /* the target is of a kind that whymem cannot read */
};

struct error {
    enum error_code code;
    char *message;
};

struct error *error_create(enum error_code code, const char *format, ...) PRINTF_LIKE(2, 3)
    __attribute__((returns_nonnull));

/* Puts "PREFIX: " before the message, and returns the same error. */
struct error *error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Accepts NULL. */
void error_destroy(struct error *error);

/* The name of the code in JSON output. */
const char *error_code_name(enum error_code code);

/* Returns from the calling function if CALL fails. */
#define TRY(call)                         \
    do {                                  \
        struct error *try_error = (call); \
        if (try_error)                    \
            return try_error;             \
    } while (0)

#endif
