#include "base/string_list.h"

void string_list_add(string_list *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    VECTOR_PUSH(list, vformat_text(format, arguments));
    va_end(arguments);
}

static bool contains(const string_list *list, const char *text)
{
    VECTOR_EACH (item, list)
        if (strcmp(*item, text) == 0)
            return true;
    return false;
}

void string_list_merge(string_list *list, const string_list *more)
{
    VECTOR_EACH (item, more)
        if (!contains(list, *item))
            VECTOR_PUSH(list, xstrdup(*item));
}

char *string_list_join(const string_list *list, const char *separator)
{
    char *joined = xstrdup("");
    VECTOR_EACH (item, list)
        joined = reconcat(joined, joined, item == list->items ? "" : separator, *item, NULL);
    return joined;
}

void string_list_deinit(string_list *list)
{
    VECTOR_EACH (item, list)
        free(*item);
    VECTOR_DEINIT(list);
}
