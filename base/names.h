/* Numbers distinct strings from 0, in the order they are added. A zeroed table is empty. */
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

/* The table's own copy of TEXT, valid until names_deinit. Returns NULL if TEXT is NULL. */
const char *names_keep(struct names *names, const char *text);

void names_deinit(struct names *names);

#endif
