#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

/* The length of the UTF-8 sequence at BYTES, or 0 if there is none. No locale is involved. */
static size_t decode(const uint8_t *bytes, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] < 0xc0 ? 0 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if (!length || bytes[0] > 0xf4)
        return 0;
    *character &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
    return *character < smallest[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

static bool controls_terminal(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static char *escape(const char *text, bool controls)
{
    char *out = xmalloc(4 * strlen(text) + 1), *next = out;
    for (const uint8_t *bytes = (const uint8_t *)text; *bytes;) {
        uint32_t character;
        size_t length = decode(bytes, &character);
        if (!length || (controls && controls_terminal(character))) {
            next += sprintf(next, "\\x%02x", *bytes++);
        } else {
            next = mempcpy(next, bytes, length);
            bytes += length;
        }
    }
    *next = '\0';
    return out;
}

char *text_valid(const char *bytes)
{
    return escape(bytes, false);
}

char *text_printable(const char *bytes)
{
    return escape(bytes, true);
}

/* The length of the number at TEXT: a whole word in hex, such as part of a UUID, or digits. */
static size_t number_length(const char *text, bool word_start)
{
    size_t hex = strspn(text, "0123456789abcdefABCDEF");
    bool has_digit = strcspn(text, "0123456789") < hex;
    if (word_start && !isalnum((unsigned char)text[hex]) && hex >= 4 && (has_digit || hex >= 8))
        return hex;
    return strspn(text, "0123456789");
}

char *text_quote(const char *bytes)
{
    AUTO_FREE char *text = text_printable(bytes);
    char *quoted = xmalloc(5 * strlen(text) + sizeof "''"), *end = stpcpy(quoted, "'");
    for (const char *at = text; *at; at++)
        end = stpcpy(end, *at == '\'' ? "'\"'\"'" : (char[]){*at, '\0'});
    stpcpy(end, "'");
    return quoted;
}

char *text_pattern(const char *text)
{
    char *out = xmalloc(strlen(text) + 1), *next = out;
    for (const char *at = text; *at;) {
        size_t length = number_length(at, at == text || !isalnum((unsigned char)at[-1]));
        *next++ = (char)(length ? '*' : *at);
        at += MAX(length, 1);
    }
    *next = '\0';
    return out;
}

char *text_hex(const uint8_t *bytes, size_t size)
{
    char *hex = xcalloc(2 * size + 1, 1);
    for (size_t i = 0; i < size; i++)
        sprintf(hex + 2 * i, "%02x", bytes[i]);
    return hex;
}

size_t text_distance(const char *left, const char *right)
{
    size_t rows = strlen(left) + 1, columns = strlen(right) + 1;
    AUTO_FREE size_t *cost = xcalloc(rows * columns, sizeof *cost);
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < columns; j++) {
            size_t *cell = &cost[i * columns + j];
            *cell = i + j;
            if (!i || !j)
                continue;
            *cell = MIN(*(cell - columns), *(cell - 1)) + 1;
            *cell = MIN(*cell, *(cell - columns - 1) + (left[i - 1] != right[j - 1]));
            if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1])
                *cell = MIN(*cell, *(cell - 2 * columns - 2) + 1);
        }
    }
    return cost[rows * columns - 1];
}
