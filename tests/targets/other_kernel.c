/* Preloaded into whymem or a target, this takes away what KERNEL_LACKS names: the ioctl "scan", its
 * knowledge of "zero-pages", or else every path in /proc that contains the word. */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static int lacks(const char *feature)
{
    return strcmp(getenv("KERNEL_LACKS"), feature) == 0;
}

int ioctl(int fd, unsigned long request, uint64_t *argument)
{
    enum { INVERTED = 8, REQUIRED = 9 };
    int is_scan = (unsigned)request == 0xc0606610;
    if (is_scan && lacks("scan"))
        return errno = ENOTTY, -1;
    if (is_scan && lacks("zero-pages"))
        argument[INVERTED] = argument[REQUIRED] = 0;
    return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}

static const char *hide(const char *path)
{
    return strncmp(path, "/proc/", 6) == 0 && strstr(path, getenv("KERNEL_LACKS")) ? "/proc/none"
                                                                                   : path;
}

#define HIDE_IN(name)                                                                        \
    int name(const char *path, int flags, int mode)                                          \
    {                                                                                        \
        return ((int (*)(const char *, int, int))dlsym(RTLD_NEXT, #name))(hide(path), flags, \
                                                                          mode);             \
    }

HIDE_IN(open)
HIDE_IN(open64)
HIDE_IN(access)
