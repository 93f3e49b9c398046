/* Gives each distinct string a number, counting from 0 in order of arrival. All zero is empty. */
#ifndef BASE_NAMES_H
#define BASE_NAMES_H

#include "base/map.h"
#include "base/string_list.h"

struct names {
    string_list list; /* by number */
    struct map numbers;
};

/* The number of TEXT, which is copied if it is new. */
uint32_t names_intern(struct names *names, const char *text);

/* The table's own copy of TEXT, valid until names_deinit. NULL gives NULL. */
const char *names_keep(struct names *names, const char *text);

void names_deinit(struct names *names);

#endif
