/* Sizes, times and counts as people read and type them. Sizes are binary. */
#ifndef BASE_UNITS_H
#define BASE_UNITS_H

#include "base/error.h"

/* Returned by value, so that `units_size(n).text` can be an argument to printf. */
struct short_text {
    char text[48];
};

struct short_text units_size(uint64_t bytes);                 /* "1.5 MiB" */
struct short_text units_change(int64_t bytes);                /* "+1.5 MiB" */
struct short_text units_count(uint64_t count);                /* "12,288" */
struct short_text units_duration(uint64_t nanoseconds);       /* "31 ms" */
struct short_text units_date(uint64_t nanoseconds);           /* since 1970; local, in ISO 8601 */
struct short_text units_of(uint64_t count, const char *noun); /* "1 block", "2,048 blocks" */

/* "512k", "1.5G", "64 MiB"; a bare number is bytes. */
struct error *units_parse_size(const char *text, uint64_t *bytes);

/* "250ms", "90s", "5m", "1m30s"; a bare number is seconds. */
struct error *units_parse_duration(const char *text, uint64_t *nanoseconds);

#endif
