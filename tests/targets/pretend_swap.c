/* Preloaded into whymem, this makes the pages that SWAPPED_PAGES lists look as if they were in
 * swap. */
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))

int ioctl(int fd, unsigned long request, void *argument)
{
    return (unsigned)request == 0xc0606610 ? (errno = ENOTTY, -1)
                                           : NEXT(ioctl)(fd, request, argument);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
ssize_t pread(int fd, void *out, size_t size, off_t offset)
{
    char link[64], path[256] = "";
    ssize_t result = NEXT(pread)(fd, out, size, offset);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (result <= 0 || readlink(link, path, sizeof path - 1) < 0 || !strstr(path, "/pagemap"))
        return result;
    char *next = getenv("SWAPPED_PAGES");
    for (uint64_t address; (address = strtoull(next, &next, 10));) {
        uint64_t at = address / 4096 * 8 - offset;
        if (at < result)
            ((uint64_t *)out)[at / 8] = UINT64_C(1) << 62;
    }
    return result;
}

/* Every mapping claims a page in swap. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
FILE *fopen(const char *path, const char *mode)
{
    FILE *file = NEXT(fopen)(path, mode), *changed;
    if (!file || !strstr(path, "/smaps") || !(changed = tmpfile()))
        return file;
    for (char line[4096]; fgets(line, sizeof line, file);)
        fputs(strncmp(line, "Swap:", 5) ? line : "Swap: 4 kB\n", changed);
    fclose(file);
    rewind(changed);
    return changed;
}
