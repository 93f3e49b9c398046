/* Bytes that are read once, from a file or a pipe, or decoded from another stream. */
#ifndef INSPECTOR_TARGET_CORE_STREAM_H
#define INSPECTOR_TARGET_CORE_STREAM_H

#include "base/file.h"

#define STREAM_BUFFER_BYTES MIB

struct stream {
    /* Produces up to SIZE bytes. Returns 0 at the end, or after setting `failure`. */
    size_t (*read)(struct stream *stream, uint8_t *out, size_t size);
    void (*close)(void *state); /* may be NULL */
    void *state;
    struct stream *source; /* NULL if the bytes come from `fd` */
    int fd;
    /* Why the stream cannot be read, and the cure. An early end is not a failure here, because the
     * core's own headers reveal it. */
    char *failure;
    bool ended;
    uint8_t *buffer;
    size_t used, filled;
};

/* The stream borrows FD, and reports its progress. */
struct stream *stream_open(int fd);

/* A stream that owns SOURCE. The caller sets `read`, `close` and `state`. */
struct stream *stream_wrap(struct stream *source);

/* The bytes that come next, or none at the end. Add to `used` to consume them. */
struct file_image stream_peek(struct stream *stream);

/* The failure nearest to the input, or NULL. */
const char *stream_failure(const struct stream *stream);

void stream_close(struct stream *stream);

/* These return a stream that decodes SOURCE, or NULL if SOURCE is not in their format. */
struct stream *stream_decompress(struct stream *source, uint64_t memory_allowed);
struct stream *stream_extract_apport(struct stream *source);

#endif
