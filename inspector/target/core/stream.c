#include "inspector/target/core/stream.h"

#include <errno.h>
#include <poll.h>

#include "base/progress.h"

/* A pipe may stay silent for long, and Ctrl-C must end the wait. */
static size_t read_input(struct stream *stream, uint8_t *out, size_t size)
{
    enum { WAIT_MILLISECONDS = 100 };
    while (progress_advance(0)) {
        if (poll(&(struct pollfd){.fd = stream->fd, .events = POLLIN}, 1, WAIT_MILLISECONDS) <= 0)
            continue;
        ssize_t count = read(stream->fd, out, size);
        if (count >= 0)
            return progress_advance((uint64_t)count) ? (size_t)count : 0;
        if (errno != EINTR && errno != EAGAIN) {
            stream->failure = format_text("cannot be read: %s", strerror(errno));
            break;
        }
    }
    return 0;
}

struct stream *stream_wrap(struct stream *source)
{
    struct stream *stream = xmalloc(sizeof *stream);
    *stream = (struct stream){.source = source, .fd = -1, .buffer = xmalloc(STREAM_BUFFER_BYTES)};
    return stream;
}

struct stream *stream_open(int fd)
{
    struct stream *stream = stream_wrap(NULL);
    stream->read = read_input;
    stream->fd = fd;
    return stream;
}

struct file_image stream_peek(struct stream *stream)
{
    if (stream->used == stream->filled) {
        stream->used = stream->filled = 0;
        while (!stream->ended && stream->filled < STREAM_BUFFER_BYTES) {
            size_t count = stream->read(stream, stream->buffer + stream->filled,
                                        STREAM_BUFFER_BYTES - stream->filled);
            stream->filled += count;
            stream->ended = !count || stream->failure;
        }
    }
    return (struct file_image){stream->buffer + stream->used, stream->filled - stream->used};
}

const char *stream_failure(const struct stream *stream)
{
    const char *failure = NULL;
    for (; stream; stream = stream->source)
        failure = stream->failure ? stream->failure : failure;
    return failure;
}

void stream_close(struct stream *stream)
{
    for (struct stream *source; stream; stream = source) {
        source = stream->source;
        if (stream->close)
            stream->close(stream->state);
        free(stream->failure);
        free(stream->buffer);
        free(stream);
    }
}
