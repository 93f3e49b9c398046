/* Compressed cores. libarchive reads xz, lz4 and bzip2. It is not used for zstd, where it refuses
 * the windows of --long, nor for gzip, where it ignores the checksum. */
#include <archive.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "inspector/target/core/stream.h"

static void report_damage(struct stream *stream, const char *damage)
{
    stream->failure =
        format_text("cannot be decompressed: %s. Copy it again", damage ? damage : "it is damaged");
}

static size_t read_zstd(struct stream *stream, uint8_t *bytes, size_t size)
{
    ZSTD_outBuffer out = {bytes, size, 0};
    for (bool has_input = true; has_input && !out.pos && !stream->failure;) {
        struct file_image next = stream_peek(stream->source);
        ZSTD_inBuffer in = {next.bytes, next.size, 0};
        size_t status = ZSTD_decompressStream(stream->state, &out, &in);
        stream->source->used += in.pos;
        has_input = next.size;
        if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge)
            stream->failure = xstrdup("was compressed with a window that needs more memory than "
                                      "whymem may take here. Decompress it on another machine, "
                                      "with `zstd -d --long=31`");
        else if (ZSTD_isError(status))
            report_damage(stream, ZSTD_getErrorName(status));
    }
    return out.pos;
}

static void close_zstd(void *state)
{
    ZSTD_freeDStream(state);
}

static void open_zstd(struct stream *stream, uint64_t memory_allowed)
{
    enum { DEFAULT_WINDOW_BITS = 27, MAX_WINDOW_BITS = 31 };
    int bits = 63 - __builtin_clzll(memory_allowed | 1);
    stream->read = read_zstd;
    stream->close = close_zstd;
    stream->state = ZSTD_createDStream();
    ZSTD_DCtx_setParameter(stream->state, ZSTD_d_windowLogMax,
                           MIN(MAX(bits, DEFAULT_WINDOW_BITS), MAX_WINDOW_BITS));
}

static size_t read_gzip(struct stream *stream, uint8_t *bytes, size_t size)
{
    z_stream *gzip = stream->state;
    gzip->next_out = bytes;
    gzip->avail_out = (uInt)size;
    for (int status = Z_OK; status == Z_OK && gzip->avail_out;) {
        struct file_image next = stream_peek(stream->source);
        gzip->next_in = (Bytef *)next.bytes;
        gzip->avail_in = (uInt)next.size;
        status = inflate(gzip, Z_NO_FLUSH);
        stream->source->used += next.size - gzip->avail_in;
        /* pigz and bgzip write several members in a row. */
        if (status == Z_STREAM_END && (next = stream_peek(stream->source)).size && *next.bytes)
            status = inflateReset(gzip);
        if (status == Z_DATA_ERROR)
            report_damage(stream, gzip->msg);
    }
    return size - gzip->avail_out;
}

static void close_gzip(void *state)
{
    inflateEnd(state);
    free(state);
}

static void open_gzip(struct stream *stream)
{
    stream->read = read_gzip;
    stream->close = close_gzip;
    stream->state = xcalloc(1, sizeof(z_stream));
    inflateInit2(stream->state, MAX_WBITS + 16);
}

static la_ssize_t feed_archive(struct archive *archive, void *context, const void **bytes)
{
    struct stream *source = context;
    struct file_image next = stream_peek(source);
    (void)archive;
    source->used += next.size;
    *bytes = next.bytes;
    return (la_ssize_t)next.size;
}

/* libarchive has no code for input that ends early, only these words. */
static bool is_cut_off(struct stream *stream)
{
    const char *message = archive_error_string(stream->state);
    return message ? strcasestr(message, "truncated") || strstr(message, "No progress")
                   : !stream_peek(stream->source).size;
}

static size_t read_archive(struct stream *stream, uint8_t *bytes, size_t size)
{
    la_ssize_t count = archive_read_data(stream->state, bytes, size);
    if (count < 0 && !is_cut_off(stream))
        report_damage(stream, archive_error_string(stream->state));
    return (size_t)MAX(count, 0);
}

static void close_archive(void *state)
{
    archive_read_free(state);
}

static void open_archive(struct stream *stream)
{
    struct archive *archive = stream->state = archive_read_new();
    struct archive_entry *entry;
    stream->read = read_archive;
    stream->close = close_archive;
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_lz4(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_format_raw(archive);
    stream->ended =
        archive_read_open(archive, stream->source, NULL, feed_archive, NULL) != ARCHIVE_OK ||
        archive_read_next_header(archive, &entry) != ARCHIVE_OK;
    if (stream->ended && !is_cut_off(stream))
        report_damage(stream, archive_error_string(archive));
}

static bool has_magic(struct file_image start, size_t offset, const char *magic)
{
    return start.size >= offset + strlen(magic) &&
           memcmp(start.bytes + offset, magic, strlen(magic)) == 0;
}

struct stream *stream_decompress(struct stream *source, uint64_t memory_allowed)
{
    struct file_image start = stream_peek(source);
    struct stream *stream = NULL;
    /* pzstd begins with a skippable frame. */
    if (has_magic(start, 0, "\x28\xb5\x2f\xfd") || has_magic(start, 1, "\x2a\x4d\x18"))
        open_zstd(stream = stream_wrap(source), memory_allowed);
    else if (has_magic(start, 0, "\x1f\x8b"))
        open_gzip(stream = stream_wrap(source));
    else if (has_magic(start, 0, "\3757zXZ") || has_magic(start, 0, "BZh") ||
             has_magic(start, 0, "\x04\x22\x4d\x18") || has_magic(start, 0, "\x02\x21\x4c\x18"))
        open_archive(stream = stream_wrap(source));
    return stream;
}
