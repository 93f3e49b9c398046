/*
 * Writes a record or reads it back, by the same calls, so that a format is spelled out once. A
 * number is 8 bytes, little-endian. Text is its length plus one, or 0 for none, and then its bytes.
 * After a failure, whatever is read is zero or empty.
 */
#ifndef BASE_CODEC_H
#define BASE_CODEC_H

#include <stdio.h>

#include "base/range.h"
#include "base/string_list.h"

struct codec {
    FILE *out;         /* NULL when reading */
    const uint8_t *in; /* what is left to read */
    uint64_t left;
    bool failed;
};

/* Returns VALUE when writing, and what was read otherwise. */
uint64_t codec_number(struct codec *codec, uint64_t value);

#define CODEC_FIELD(codec, field) \
    ((field) = (__typeof__(field))codec_number(codec, (uint64_t)(field)))

/* Reading frees *TEXT and gives it a new string, or NULL if the text is OPTIONAL and absent. */
void codec_text(struct codec *codec, char **text, bool optional);

/* A count of items, each of which takes a number at least. */
size_t codec_count(struct codec *codec, size_t count);

/* Codes the length of a vector. Reading gives an empty one that many items, all zero. */
#define CODEC_LENGTH(codec, vector)                                           \
    do {                                                                      \
        size_t codec_length = codec_count(codec, (vector)->count);            \
        if (!(codec)->out) {                                                  \
            VECTOR_DEINIT(vector);                                            \
            (vector)->items = xcalloc(codec_length, sizeof *(vector)->items); \
            (vector)->count = (vector)->capacity = codec_length;              \
        }                                                                     \
    } while (0)

/* Fails on a range that ends before it starts, or that starts before *FLOOR, which it then raises.
 */
void codec_range(struct codec *codec, struct range *range, uint64_t *floor);

void codec_texts(struct codec *codec, string_list *texts);

#endif
