/* Text from the target can hold any bytes, so it needs escaping. The caller frees each result. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/common.h"

/* Returns valid UTF-8. Each invalid byte is written as \xNN. */
char *text_valid(const char *bytes);

/* Like text_valid, but safe on a terminal: also escapes controls and direction overrides. */
char *text_printable(const char *bytes);

/* The printable text as one word of a command, for a shell and for whymem's prompt alike. */
char *text_quote(const char *bytes);

/* Replaces each number or long run of hex digits with '*': "worker-12" becomes "worker-*". */
char *text_pattern(const char *text);

/* Two digits for each byte, as a build id is written. */
char *text_hex(const uint8_t *bytes, size_t size);

/* How many characters must be added, removed, changed or swapped to turn LEFT into RIGHT. */
size_t text_distance(const char *left, const char *right);

#endif
