/*
 * The same calls write a record and read it back, so each format is defined only once. A number is
 * 8 bytes, little-endian. A string is its length plus one (0 for NULL), followed by its bytes.
 * After a failure, every read returns zero or an empty string.
 */
#ifndef BASE_CODEC_H
#define BASE_CODEC_H

#include <stdio.h>

#include "base/range.h"
#include "base/string_list.h"

struct codec {
    FILE *out;         /* NULL when reading */
    const uint8_t *in; /* the unread input */
    uint64_t left;
    uint64_t version; /* of the format */
    bool failed;
};

/* Returns VALUE when writing. Returns the number that was read when reading. */
uint64_t codec_number(struct codec *codec, uint64_t value);

#define CODEC_FIELD(codec, field) \
    ((field) = (__typeof__(field))codec_number(codec, (uint64_t)(field)))

/* Reading frees *TEXT and sets it to a new string, or to NULL if OPTIONAL text is absent. */
void codec_text(struct codec *codec, char **text, bool optional);

/* Writes or reads a count of items. Each item must take at least 8 bytes. */
size_t codec_count(struct codec *codec, size_t count);

/* Writes or reads a vector's length. Reading replaces its contents with that many zeroed items. */
#define CODEC_LENGTH(codec, vector)                                           \
    do {                                                                      \
        size_t codec_length = codec_count(codec, (vector)->count);            \
        if (!(codec)->out) {                                                  \
            VECTOR_DEINIT(vector);                                            \
            (vector)->items = xcalloc(codec_length, sizeof *(vector)->items); \
            (vector)->count = (vector)->capacity = codec_length;              \
        }                                                                     \
    } while (0)

/* Fails if the range is reversed or starts before *FLOOR. Sets *FLOOR to the end of the range. */
void codec_range(struct codec *codec, struct range *range, uint64_t *floor);

void codec_texts(struct codec *codec, string_list *texts);

#endif
