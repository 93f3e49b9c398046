/* A list that owns its strings: warnings, the words of a command, the lines of a note. */
#ifndef BASE_STRING_LIST_H
#define BASE_STRING_LIST_H

#include "base/vector.h"

typedef VECTOR(char *) string_list;

void string_list_add(string_list *list, const char *format, ...) PRINTF_LIKE(2, 3);

/* Appends a copy of each string in MORE that is not in the list yet. */
void string_list_merge(string_list *list, const string_list *more);

/* The caller frees the result. */
char *string_list_join(const string_list *list, const char *separator);

void string_list_deinit(string_list *list);

#endif
