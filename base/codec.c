#include "base/codec.h"

static const uint8_t *take(struct codec *codec, uint64_t size)
{
    codec->failed |= size > codec->left;
    if (codec->failed)
        return NULL;
    codec->left -= size;
    codec->in += size;
    return codec->in - size;
}

uint64_t codec_number(struct codec *codec, uint64_t value)
{
    if (codec->out) {
        fwrite(&value, sizeof value, 1, codec->out);
        return value;
    }
    const uint8_t *bytes = take(codec, sizeof value);
    return bytes ? load_word(bytes) : 0;
}

void codec_text(struct codec *codec, char **text, bool optional)
{
    uint64_t size = codec_number(codec, *text ? strlen(*text) + 1 : 0);
    if (codec->out) {
        fputs(*text ? *text : "", codec->out);
        return;
    }
    const char *bytes = size ? (const char *)take(codec, size - 1) : NULL;
    free(*text);
    *text = bytes ? strndup(bytes, size - 1) : optional ? NULL : xstrdup("");
}

size_t codec_count(struct codec *codec, size_t count)
{
    count = codec_number(codec, count);
    codec->failed |= !codec->out && count > codec->left / sizeof(uint64_t);
    return codec->failed ? 0 : count;
}

void codec_range(struct codec *codec, struct range *range, uint64_t *floor)
{
    CODEC_FIELD(codec, range->start);
    CODEC_FIELD(codec, range->end);
    codec->failed |= !codec->out && (range->start < *floor || range->end < range->start);
    *floor = range->end;
}

void codec_texts(struct codec *codec, string_list *texts)
{
    CODEC_LENGTH(codec, texts);
    VECTOR_EACH (text, texts)
        codec_text(codec, text, false);
}
