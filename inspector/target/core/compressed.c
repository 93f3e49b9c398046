/* Cores that are compressed with zstd, as systemd stores them, or with gzip. */
#include <errno.h>
#include <sys/mman.h>
#include <zlib.h>
#include <zstd.h>

#include "base/progress.h"
#include "inspector/target/core/core.h"

#define BUFFER_BYTES MIB
#define ROOM_CHECK_STEP (64 * MIB)

struct stream {
    struct file_image in;
    uint64_t consumed;
    ZSTD_DStream *zstd; /* NULL for gzip */
    z_stream gzip;
    const char *damage; /* an early end is not damage here; the core's own headers reveal it */
};

/* Both readers fill the buffer, unless the input ends or is damaged first. */
static size_t read_zstd(struct stream *stream, uint8_t *buffer)
{
    ZSTD_inBuffer in = {stream->in.bytes, stream->in.size, stream->consumed};
    ZSTD_outBuffer out = {buffer, BUFFER_BYTES, 0};
    for (size_t before = SIZE_MAX;
         !stream->damage && out.pos < out.size && in.pos + out.pos != before;) {
        before = in.pos + out.pos;
        size_t status = ZSTD_decompressStream(stream->zstd, &out, &in);
        stream->damage = ZSTD_isError(status) ? ZSTD_getErrorName(status) : NULL;
    }
    stream->consumed = in.pos;
    return out.pos;
}

static size_t read_gzip(struct stream *stream, uint8_t *buffer)
{
    z_stream *gzip = &stream->gzip;
    gzip->next_out = buffer;
    gzip->avail_out = BUFFER_BYTES;
    for (int status = Z_OK; status == Z_OK && gzip->avail_out;) {
        gzip->next_in = (Bytef *)stream->in.bytes + stream->consumed;
        gzip->avail_in = (uInt)MIN(stream->in.size - stream->consumed, GIB);
        status = inflate(gzip, Z_NO_FLUSH);
        stream->consumed = (uint64_t)(gzip->next_in - stream->in.bytes);
        /* pigz and bgzip write several members in a row. */
        if (status == Z_STREAM_END && stream->consumed < stream->in.size && *gzip->next_in)
            status = inflateReset(gzip);
        stream->damage = status == Z_DATA_ERROR ? gzip->msg : NULL;
    }
    return BUFFER_BYTES - gzip->avail_out;
}

/* Writes to FD, in memory or else on the spill disk. Returns NULL, or why there is no room. */
static const char *expand(struct stream *stream, int fd, const struct workspace *workspace,
                          bool on_disk, uint64_t *stored)
{
    AUTO_FREE uint8_t *buffer = xmalloc(BUFFER_BYTES);
    uint64_t offset = 0, checked = 0, reported = 0;
    *stored = 0;
    for (size_t size;
         !stream->damage && (size = (stream->zstd ? read_zstd : read_gzip)(stream, buffer));
         offset += size) {
        ssize_t written = file_write_sparse(fd, buffer, size, offset);
        if (written < 0)
            return strerror(errno);
        *stored += (uint64_t)written;
        if (!on_disk && *stored > workspace->budget / 2)
            return "memory";
        if (on_disk && *stored - checked > ROOM_CHECK_STEP) {
            const char *obstacle =
                workspace_check_room(workspace->spill_directory, 4 * ROOM_CHECK_STEP, true);
            if (obstacle)
                return obstacle;
            checked = *stored;
        }
        if (!progress_advance(stream->consumed - reported))
            break;
        reported = stream->consumed;
    }
    return ftruncate(fd, (off_t)offset) == 0 ? NULL : strerror(errno);
}

static const char *expand_into(struct core *core, bool is_zstd, int fd, bool on_disk,
                               const char **damage)
{
    struct workspace *workspace = core->snapshot->workspace;
    struct stream stream = {core->file.image, .zstd = is_zstd ? ZSTD_createDStream() : NULL};
    inflateInit2(&stream.gzip, MAX_WBITS + 16);
    uint64_t stored;
    progress_begin("Decompressing", stream.in.size);
    const char *obstacle = expand(&stream, fd, workspace, on_disk, &stored);
    workspace->budget -= obstacle || on_disk ? 0 : stored;
    *damage = stream.damage;
    ZSTD_freeDStream(stream.zstd);
    inflateEnd(&stream.gzip);
    return obstacle;
}

struct error *core_decompress(struct core *core)
{
    struct file_image image = core->file.image;
    bool is_zstd = image.size > 4 && (memcmp(image.bytes, "\x28\xb5\x2f\xfd", 4) == 0 ||
                                      memcmp(image.bytes + 1, "\x2a\x4d\x18", 3) == 0);
    if (!is_zstd && (image.size < 2 || memcmp(image.bytes, "\x1f\x8b", 2) != 0))
        return NULL;
    /* The size is unknown until the end. If the core does not fit in memory, start again on
     * disk. */
    const struct workspace *workspace = core->snapshot->workspace;
    const char *damage = NULL;
    int fd = memfd_create("whymem", MFD_CLOEXEC);
    const char *obstacle = expand_into(core, is_zstd, fd, false, &damage);
    if (obstacle) {
        cleanup_close(&fd);
        if ((fd = workspace_open_spill(workspace, 0, &obstacle)) >= 0)
            obstacle = expand_into(core, is_zstd, fd, true, &damage);
    }
    file_image_unmap(image);
    close(core->file.fd);
    core->file = (struct mapped_file){fd, file_image_map(fd)};
    TRY(progress_end());
    if (obstacle)
        return error_create(ERROR_NO_MEMORY,
                            "%s is too large to decompress in memory, and whymem cannot use %s: "
                            "%s. Name a directory on a disk with --spill-dir",
                            core->path, workspace->spill_directory, obstacle);
    if (damage)
        return error_create(ERROR_UNSUPPORTED, "%s cannot be decompressed: %s. Copy it again",
                            core->path, damage);
    return NULL;
}
