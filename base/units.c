#include "base/units.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"

struct short_text units_size(uint64_t bytes)
{
    struct short_text out;
    if (bytes < KIB) {
        snprintf(out.text, sizeof out.text, "%" PRIu64 " B", bytes);
        return out;
    }
    double value = (double)bytes / 1024;
    const char *prefix = "KMGTPE";
    for (; value >= 1023.95; prefix++)
        value /= 1024;
    snprintf(out.text, sizeof out.text, "%.1f %ciB", value, *prefix);
    return out;
}

struct short_text units_change(int64_t bytes)
{
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%s%.40s",
             bytes > 0 ? "+"
             : bytes   ? "-"
                       : "",
             units_size(bytes < 0 ? -(uint64_t)bytes : (uint64_t)bytes).text);
    return out;
}

struct short_text units_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct short_text out = {{0}};
    char *next = out.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return out;
}

struct short_text units_of(uint64_t count, const char *noun)
{
    struct short_text out = units_count(count);
    size_t length = strlen(out.text);
    snprintf(out.text + length, sizeof out.text - length, " %s%s", noun, count == 1 ? "" : "s");
    return out;
}

struct short_text units_duration(uint64_t nanoseconds)
{
    struct short_text out;
    double seconds = (double)nanoseconds / SECOND;
    if (seconds < 0.9995)
        snprintf(out.text, sizeof out.text, "%.*f ms", seconds < 0.01, seconds * 1000);
    else if (seconds < 120)
        snprintf(out.text, sizeof out.text, "%.*f s", seconds < 10, seconds);
    else if (seconds < 7200)
        snprintf(out.text, sizeof out.text, "%.0f min", seconds / 60);
    else
        snprintf(out.text, sizeof out.text, "%.0f h", seconds / 3600);
    return out;
}

struct short_text units_date(uint64_t nanoseconds)
{
    struct short_text out = {""};
    struct tm parts;
    if (localtime_r(&(time_t){(time_t)(nanoseconds / SECOND)}, &parts))
        strftime(out.text, sizeof out.text, "%FT%T%z", &parts);
    return out;
}

struct unit {
    const char *spellings; /* each followed by a space */
    uint64_t factor;
};

static const struct unit size_units[] = {
    {" b byte bytes ", 1}, {"k kb kib ki ", KIB},      {"m mb mib mi ", MIB},
    {"g gb gib gi ", GIB}, {"t tb tib ti ", GIB *KIB}, {NULL, 0},
};

static const struct unit time_units[] = {
    {"us ", MICROSECOND},
    {"ms msec ", MILLISECOND},
    {" s sec secs second seconds ", SECOND},
    {"m min mins minute minutes ", 60 * SECOND},
    {"h hr hour hours ", 3600 * SECOND},
    {"d day days ", 86400 * SECOND},
    {NULL, 0},
};

static uint64_t find_factor(const struct unit *units, const char *name, size_t length)
{
    for (; units->spellings; units++)
        for (const char *word = units->spellings; *word; word = strchr(word, ' ') + 1)
            if (strncasecmp(word, name, length) == 0 && word[length] == ' ')
                return units->factor;
    return 0;
}

/* Reads one number and its unit, and moves *TEXT past them. */
static bool parse_quantity(const char **text, const struct unit *units, double *out)
{
    const char *start = *text + strspn(*text, " \t");
    AUTO_FREE char *number = xstrndup(start, strspn(start, "0123456789."));
    char *end;
    double value = strtod(number, &end);
    if (end == number || *end)
        return false;
    const char *name = start + strlen(number);
    name += strspn(name, " \t");
    size_t length = 0;
    while (isalpha((unsigned char)name[length]))
        length++;
    uint64_t factor = find_factor(units, name, length);
    *text = name + length + strspn(name + length, " \t");
    *out = value * (double)factor;
    /* A number without a unit must come last, so that "1 000" is not read as two numbers. */
    return factor && (length || !**text);
}

#define LARGEST_QUANTITY 0x1p62

struct error *units_parse_size(const char *text, uint64_t *bytes)
{
    const char *rest = text;
    double value;
    /* Sizes next to addresses are often in hex. */
    size_t digits = starts_with(text, "0x") ? strspn(text + 2, "0123456789abcdefABCDEF") : 0;
    if (digits && digits < 16 && !text[2 + digits]) {
        *bytes = strtoull(text, NULL, 16);
        return NULL;
    }
    if (!parse_quantity(&rest, size_units, &value) || *rest || value > LARGEST_QUANTITY)
        return error_create(ERROR_USAGE, "'%s' is not a size. Use a form like 4096, 512k or 1.5G",
                            text);
    *bytes = (uint64_t)(value + 0.5);
    return NULL;
}

struct error *units_parse_duration(const char *text, uint64_t *nanoseconds)
{
    const char *rest = text;
    double total = 0, value;
    do {
        if (!parse_quantity(&rest, time_units, &value) || (total += value) > LARGEST_QUANTITY)
            return error_create(ERROR_USAGE, "'%s' is not a time. Use a form like 250ms, 90s or 5m",
                                text);
    } while (*rest);
    *nanoseconds = (uint64_t)(total + 0.5);
    return NULL;
}
