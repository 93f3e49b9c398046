#include "base/error.h"

struct error *error_create(enum error_code code, const char *format, ...)
{
    struct error *error = xmalloc(sizeof *error);
    va_list arguments;
    va_start(arguments, format);
    *error = (struct error){code, vformat_text(format, arguments)};
    va_end(arguments);
    return error;
}

struct error *error_prefix(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *prefix = vformat_text(format, arguments);
    va_end(arguments);
    error->message = reconcat(error->message, prefix, ": ", error->message, NULL);
    return error;
}

void error_destroy(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}

const char *error_code_name(enum error_code code)
{
    static const char *const names[] = {
        [ERROR_FAILED] = "failed",           [ERROR_USAGE] = "usage",
        [ERROR_INTERRUPTED] = "interrupted", [ERROR_NO_MEMORY] = "no-memory",
        [ERROR_NO_TARGET] = "no-target",     [ERROR_PERMISSION] = "permission",
        [ERROR_UNSUPPORTED] = "unsupported",
    };
    return names[code];
}
