/* Text from the target is any bytes. These functions keep it text. The caller frees each result. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/common.h"

/* Valid UTF-8: each byte that is not part of any is written as \xNN. */
char *text_valid(const char *bytes);

/* Safe on a terminal as well: control characters and direction overrides are written out too. */
char *text_printable(const char *bytes);

/* TEXT with each number, or long run of hex digits, as one '*': "worker-12" gives "worker-*". */
char *text_pattern(const char *text);

/* Two digits for each byte, as a build id is written. */
char *text_hex(const uint8_t *bytes, size_t size);

/* How many characters must be added, removed, changed or swapped to turn LEFT into RIGHT. */
size_t text_distance(const char *left, const char *right);

#endif
