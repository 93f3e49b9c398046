#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/map.h"
#include "base/memory.h"

char *file_read_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *path = vformat_text(format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *text = NULL;
    size_t capacity = 0;
    bool empty = getdelim(&text, &capacity, '\0', file) < 0;
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (empty || failure) {
        free(text);
        text = failure ? NULL : xstrdup("");
    }
    errno = failure;
    return text;
}

char *file_read_link(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *path = vformat_text(format, arguments);
    va_end(arguments);
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target);
    return length < 0 ? NULL : xstrndup(target, (size_t)length);
}

static struct map inputs;

static uint64_t identity_of(const struct stat *file)
{
    return (uint64_t)file->st_dev * UINT64_C(0x9e3779b97f4a7c15) + file->st_ino;
}

bool file_is_input(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && map_get(&inputs, identity_of(&file)) != MAP_ABSENT;
}

bool file_is_same(const char *left, const char *right)
{
    struct stat first, second;
    return left && right && stat(left, &first) == 0 && stat(right, &second) == 0 &&
           S_ISREG(first.st_mode) && identity_of(&first) == identity_of(&second);
}

int file_open_path(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    return root == AT_FDCWD ? open(path, O_PATH | O_CLOEXEC)
                            : (int)syscall(SYS_openat2, root, path, &how, sizeof how);
}

int file_open_regular(int root, const char *path)
{
    AUTO_CLOSE int handle = file_open_path(root, path);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    map_put(&inputs, identity_of(&status), 0);
    AUTO_FREE char *reopened = format_text("/proc/self/fd/%d", handle);
    return open(reopened, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

ssize_t file_write_sparse(int fd, const void *bytes, uint64_t size, uint64_t offset)
{
    static const uint8_t zeros[MIN_PAGE_BYTES];
    const uint8_t *data = bytes;
    ssize_t total = 0;
    for (uint64_t start = 0, end = 0; start < size; start = end = MIN(end + MIN_PAGE_BYTES, size)) {
        while (end < size && memcmp(data + end, zeros, MIN(size - end, MIN_PAGE_BYTES)) != 0)
            end = MIN(end + MIN_PAGE_BYTES, size);
        for (ssize_t written; start < end; start += (uint64_t)written, total += written)
            if ((written = pwrite(fd, data + start, end - start, (off_t)(offset + start))) < 0)
                return -1;
    }
    return total;
}

/* `cp new.so old.so` truncates a file that whymem or libelf has mapped. */
static void zero_missing_page(int number, siginfo_t *info, void *context)
{
    (void)context;
    char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % native_page_bytes();
    if (info->si_code != BUS_ADRERR ||
        mmap(page, native_page_bytes(), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

struct file_image file_image_map(int fd)
{
    struct sigaction action = {.sa_sigaction = zero_missing_page, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, NULL);
    struct stat status;
    if (fstat(fd, &status) != 0)
        return (struct file_image){0};
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    return bytes == MAP_FAILED ? (struct file_image){0}
                               : (struct file_image){bytes, (uint64_t)status.st_size};
}

void file_image_unmap(struct file_image image)
{
    if (image.bytes)
        munmap((void *)image.bytes, image.size);
}
