/* The names of the fields in a typed block. */
#ifndef INSPECTOR_OWNERSHIP_TYPED_FIELDS_H
#define INSPECTOR_OWNERSHIP_TYPED_FIELDS_H

#include "inspector/ownership/ownership.h"

/*
 * The field at ADDRESS in a block or a variable, such as "stats.count" or "[3].name". It ends at a
 * library's type. Returns NULL if that is not known. The caller frees it.
 */
char *fields_name(const struct ownership *ownership, uint64_t address);

#endif
