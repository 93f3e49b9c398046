/* Gives the core as a file that can be mapped. A pipe or a packed core is expanded to an unlinked,
 * sparse file. That file starts in memory, and moves to the spill disk if it outgrows the budget.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/progress.h"
#include "inspector/target/core/core.h"
#include "inspector/target/core/stream.h"

#define ROOM_CHECK_STEP (64 * MIB)
/* An Apport report that was compressed as a whole has three layers. */
enum { MAX_LAYERS = 3 };

struct copy {
    const struct workspace *workspace;
    int fd;
    bool on_disk;
    uint64_t size, stored, checked;
};

/* These functions return NULL, or why there is no room. */
static const char *move_to_disk(struct copy *copy)
{
    const char *obstacle;
    AUTO_CLOSE int old = copy->fd;
    AUTO_FREE uint8_t *buffer = xmalloc(STREAM_BUFFER_BYTES);
    copy->on_disk = true;
    if ((copy->fd = workspace_open_spill(copy->workspace, copy->stored, &obstacle)) < 0)
        return obstacle;
    ssize_t count;
    for (uint64_t at = 0; (count = pread(old, buffer, STREAM_BUFFER_BYTES, (off_t)at)) > 0;
         at += (uint64_t)count)
        if (file_write_sparse(copy->fd, buffer, (uint64_t)count, at) < 0)
            return strerror(errno);
    return count < 0 ? strerror(errno) : NULL;
}

static const char *append(struct copy *copy, struct file_image part)
{
    ssize_t written = file_write_sparse(copy->fd, part.bytes, part.size, copy->size);
    if (written < 0)
        return strerror(errno);
    copy->size += part.size;
    copy->stored += (uint64_t)written;
    if (!copy->on_disk)
        return copy->stored > copy->workspace->budget / 2 ? move_to_disk(copy) : NULL;
    if (copy->stored - copy->checked < ROOM_CHECK_STEP)
        return NULL;
    copy->checked = copy->stored;
    return workspace_check_room(copy->workspace->spill_directory, 4 * ROOM_CHECK_STEP, true);
}

static bool is_elf(struct file_image start)
{
    return start.size >= SELFMAG && memcmp(start.bytes, ELFMAG, SELFMAG) == 0;
}

static const char *copy_stream(struct stream *stream, struct copy *copy)
{
    /* Other input may never end, and its start is enough to refuse it. */
    bool is_wanted = is_elf(stream_peek(stream));
    const char *obstacle = NULL;
    do {
        struct file_image part = stream_peek(stream);
        if (!part.size)
            break;
        obstacle = append(copy, part);
        stream->used += part.size;
    } while (is_wanted && !obstacle && progress_advance(0));
    return obstacle || ftruncate(copy->fd, (off_t)copy->size) == 0 ? obstacle : strerror(errno);
}

static struct error *expand(struct core *core, int input, uint64_t input_size,
                            struct expanded_core *out)
{
    const struct workspace *workspace = core->snapshot->workspace;
    progress_begin(input_size ? "Decompressing" : "Reading the core", input_size);
    struct stream *stream = stream_open(input), *inner;
    for (int i = 0; i < MAX_LAYERS && ((inner = stream_decompress(stream, workspace->budget / 2)) ||
                                       (inner = stream_extract_apport(stream)));
         i++)
        stream = inner;
    struct copy copy = {workspace, .fd = memfd_create("whymem", MFD_CLOEXEC)};
    const char *obstacle = copy_stream(stream, &copy), *failure = stream_failure(stream);
    struct error *error = progress_end();
    if (!error && obstacle)
        error = error_create(ERROR_NO_MEMORY,
                             "%s is too large to expand in memory, and whymem cannot use %s: "
                             "%s. Name a directory on a disk with --spill-dir",
                             core->path, workspace->spill_directory, obstacle);
    if (!error && failure)
        error = error_create(ERROR_UNSUPPORTED, "%s %s", core->path, failure);
    if (!error && !copy.size && stream->source)
        error = error_create(
            ERROR_UNSUPPORTED,
            "%s is cut off inside its first compressed block, or has nothing in it. Copy it again",
            core->path);
    if (!error && !copy.size)
        error = error_create(ERROR_UNSUPPORTED, "%s is empty. Check the command that writes to it",
                             core->path);
    stream_close(stream);
    if (error)
        cleanup_close(&copy.fd);
    else
        *out = (struct expanded_core){out->path, true, copy.fd, copy.on_disk ? 0 : copy.stored};
    return error;
}

static struct error *open_path(const struct core *core, bool is_input, int *fd, struct stat *status)
{
    if (is_input ? isatty(STDIN_FILENO)
                 : stat(core->path, status) == 0 && !S_ISREG(status->st_mode) &&
                       !S_ISFIFO(status->st_mode))
        return error_create(ERROR_UNSUPPORTED, "%s %s", core->path,
                            is_input
                                ? "is a terminal. Pipe the core in, as in `cat CORE | whymem - why`"
                            : S_ISDIR(status->st_mode)
                                ? "is a directory. Name the core file in it"
                                : "is a device or a socket. Name a core file, or use - for a pipe");
    *fd = is_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                   : open(core->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*fd < 0 || fstat(*fd, status) != 0)
        return error_create(errno == EACCES ? ERROR_PERMISSION : ERROR_NO_TARGET,
                            "cannot open %s: %s%s", core->path, strerror(errno),
                            errno == EACCES ? ". Only its owner can read a core, so use sudo" : "");
    return NULL;
}

struct error *core_open_input(struct core *core)
{
    struct snapshot *snapshot = core->snapshot;
    struct expanded_core once = {0}, *kept = core->options->kept_core;
    struct expanded_core *expanded = kept && strcmp(kept->path, core->path) == 0 ? kept : &once;
    bool is_input = strcmp(core->path, "-") == 0;
    core->path = is_input ? "standard input" : core->path;
    snapshot->taken = clock_calendar();
    AUTO_CLOSE int fd = -1;
    if (!expanded->is_open) {
        struct stat status = {0};
        uint8_t magic[SELFMAG];
        TRY(open_path(core, is_input, &fd, &status));
        bool is_file = S_ISREG(status.st_mode);
        if (is_file) {
            snapshot->taken =
                (uint64_t)status.st_mtim.tv_sec * SECOND + (uint64_t)status.st_mtim.tv_nsec;
            expanded = &once;
            lseek(fd, 0, SEEK_SET);
        }
        if (!is_file || (pread(fd, magic, SELFMAG, 0) == SELFMAG &&
                         !is_elf((struct file_image){magic, SELFMAG})))
            TRY(expand(core, fd, is_file ? (uint64_t)status.st_size : 0, expanded));
    }
    int mapped = fcntl(expanded->is_open ? expanded->fd : fd, F_DUPFD_CLOEXEC, 0);
    if (once.is_open)
        close(once.fd);
    snapshot->workspace->budget -= MIN(snapshot->workspace->budget, expanded->memory_bytes);
    core->file = (struct mapped_file){mapped, file_image_map(mapped)};
    VECTOR_PUSH(&snapshot->files, core->file);
    return NULL;
}
