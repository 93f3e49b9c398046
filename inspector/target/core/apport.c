/* Ubuntu's crash reports. The line "CoreDump: base64" is followed by indented lines. Each of them
 * is encoded by itself, and together they give a compressed core. */
#include <ctype.h>
#include <resolv.h>

#include "inspector/target/core/stream.h"

static int next_byte(struct stream *source)
{
    return source->used < source->filled || stream_peek(source).size
               ? source->buffer[source->used++]
               : EOF;
}

static bool skip_past(struct stream *source, const char *line)
{
    for (const char *rest = line; *rest;) {
        int byte = next_byte(source);
        if (byte == EOF)
            return false;
        rest = byte == *rest ? rest + 1 : byte == *line ? line + 1 : line;
    }
    return true;
}

static size_t read_field(struct stream *stream, uint8_t *out, size_t size)
{
    /* The next field of the report is the end of this one. */
    struct field {
        bool has_ended;
        uint8_t bytes[3 * KIB];
        size_t used, filled;
    } *field = stream->state ? stream->state : (stream->state = xcalloc(1, sizeof *field));
    if (field->used == field->filled) {
        char text[sizeof field->bytes / 3 * 4 + 1];
        size_t length = 0;
        while (!field->has_ended && length < sizeof text - 1 &&
               (!length || length % 4 || text[length - 1] != '=')) {
            int byte = next_byte(stream->source);
            field->has_ended = byte == EOF || (byte == '\n' && next_byte(stream->source) != ' ');
            if (byte != EOF && !isspace(byte))
                text[length++] = (char)byte;
        }
        text[length - length % 4] = '\0';
        int count = b64_pton(text, field->bytes, sizeof field->bytes);
        if (count < 0)
            stream->failure = xstrdup("has a damaged CoreDump field. Copy it again");
        field->used = 0;
        field->filled = (size_t)MAX(count, 0);
    }
    size = MIN(size, field->filled - field->used);
    memcpy(out, field->bytes + field->used, size);
    field->used += size;
    return size;
}

struct stream *stream_extract_apport(struct stream *source)
{
    static const char key[] = "ProblemType: ";
    struct file_image start = stream_peek(source);
    const uint8_t *found = memmem(start.bytes, MIN(start.size, KIB), key, strlen(key));
    if (!found || memchr(start.bytes, '\0', (size_t)(found - start.bytes)))
        return NULL;
    struct stream *stream = stream_wrap(source);
    stream->read = read_field;
    stream->close = free;
    stream->ended = !skip_past(source, "\nCoreDump: base64");
    if (stream->ended)
        stream->failure = xstrdup("is an Apport report without a core. Look for the core in "
                                  "/var/lib/apport/coredump, or with `coredumpctl list`");
    return stream;
}
