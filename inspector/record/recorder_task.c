#include "inspector/record/recorder_task.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "inspector/target/recorder_image.h"
#include "inspector/target/system/proc.h"
#include "symbols/dynamic.h"

/* A call that takes longer is waiting for a lock, and is left to finish by itself. */
#define PATIENCE (2 * SECOND)

static bool prepare(const struct remote_call *remote_call, struct remote_target *target)
{
    /* __RTLD_DLOPEN tells the loader of an older glibc that this is not a program's startup. */
    const uint64_t by_libc = 0x80000000;
    const struct recorder_call *call = remote_call->context;
    struct injected_function *function = &target->function;
    *function = (struct injected_function){call->control, .fd = -1, .patience = PATIENCE};
    /* After an exec, something else is at the address of the function. */
    struct recorder_header header;
    if (call->control)
        return recorder_find(target->preview, &header) && header.control == call->control;
    struct module *libc =
        target->provider.has_musl ? remote_call_find_musl(target->preview) : target->provider.libc;
    function->arguments[1] = RTLD_NOW;
    if (libc && !(function->address = dynamic_export(libc, "dlopen"))) {
        function->address = dynamic_export(libc, "__libc_dlopen_mode");
        function->arguments[1] |= by_libc;
    }
    return true;
}

static enum seccomp_verdict check_particular_calls(const struct remote_target *target, pid_t tid)
{
    static const struct injected_call patching = {
        SYS_mprotect,
        .arguments = {MIN_PAGE_BYTES, MIN_PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC}};
    static const struct injected_call of_musl[] = {
        {SYS_fcntl, .arguments = {3, F_SETFD, FD_CLOEXEC}},
        {SYS_madvise, .arguments = {MIN_PAGE_BYTES, MIN_PAGE_BYTES, MADV_FREE}},
    };
    const struct malloc_provider *provider = &target->provider;
    const struct module *libc =
        provider->has_musl ? remote_call_find_musl(target->preview) : provider->libc;
    enum seccomp_verdict verdict =
        remote_call_check(target, tid, of_musl, provider->has_musl ? ARRAY_SIZE(of_musl) : 0);
#ifdef SYS_open
    static const struct injected_call opening = {
        SYS_open, .arguments = {MIN_PAGE_BYTES, O_RDONLY | O_CLOEXEC}};
    /* The loader has used openat only since glibc 2.26. musl, or an unknown version, counts as old.
     */
    if (verdict == SECCOMP_ALLOWS && strverscmp(provider->version, "2.26") < 0)
        verdict = remote_call_check(target, tid, &opening, 1);
#endif
    /* The recorder patches the symbol table. On arm64, or with an older linker, that is code. */
    if (verdict == SECCOMP_ALLOWS && libc->segments.items[0].executable)
        verdict = remote_call_check(target, tid, &patching, 1);
    return verdict;
}

/* Checks the system calls that dlopen and the recorder's start and stop make. */
static enum seccomp_verdict check_filter(const struct remote_call *remote_call,
                                         const struct remote_target *target, pid_t tid)
{
    static const struct injected_call always[] = {
        {SYS_mmap, .arguments = {0, MIN_PAGE_BYTES, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX}},
        {SYS_mprotect, .arguments = {MIN_PAGE_BYTES, MIN_PAGE_BYTES, PROT_READ | PROT_WRITE}},
        {.number = SYS_munmap},
        {SYS_futex, .arguments = {MIN_PAGE_BYTES, FUTEX_WAIT_PRIVATE}},
        {SYS_futex, .arguments = {MIN_PAGE_BYTES, FUTEX_WAKE_OP_PRIVATE}},
    };
    static const struct injected_call to_load[] = {
        {SYS_memfd_create, .arguments = {MIN_PAGE_BYTES, MFD_CLOEXEC}},
        {SYS_openat, .arguments = {(uint64_t)AT_FDCWD, MIN_PAGE_BYTES, O_RDONLY | O_CLOEXEC}},
        {SYS_mmap, .arguments = {MIN_PAGE_BYTES, MIN_PAGE_BYTES, PROT_READ | PROT_EXEC,
                                 MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, 3}},
        {SYS_read, .arguments = {3}},
        {SYS_pread64, .arguments = {3}},
        {SYS_fstat, .arguments = {3}},
        {SYS_newfstatat, .arguments = {3, MIN_PAGE_BYTES, MIN_PAGE_BYTES, AT_EMPTY_PATH}},
        {SYS_close, .arguments = {3}},
        {.number = SYS_brk},
    };
    const struct recorder_call *call = remote_call->context;
    enum seccomp_verdict verdict = remote_call_check(target, tid, always, ARRAY_SIZE(always));
    if (verdict != SECCOMP_ALLOWS || call->control)
        return verdict;
    verdict = remote_call_check(target, tid, to_load, ARRAY_SIZE(to_load));
    return verdict == SECCOMP_ALLOWS ? check_particular_calls(target, tid) : verdict;
}

/* Returns whether the library is in a descriptor of the target, and its path in the data. */
static bool copy_library(struct remote_call *remote_call, const struct remote_target *target,
                         struct injection *injection)
{
    const struct recorder_call *call = remote_call->context;
    const struct injected_call create = {SYS_memfd_create, {injection->data, MFD_CLOEXEC}};
    int64_t result;
    if (!injection_write_data(injection, RECORDER_MEMFD_NAME, sizeof RECORDER_MEMFD_NAME) ||
        !injection_system_call(injection, &create, &result))
        return false;
    if (result < 0) {
        remote_call->obstacle =
            "memfd_create failed in it. Either it has run out of file descriptors, or "
            "Linux is older than 3.17. Start it with `whymem run` instead";
        return false;
    }
    remote_call->fd = (int)result;
    AUTO_FREE char *from_here = format_text("/proc/%d/fd/%d", remote_call->tid, remote_call->fd);
    AUTO_CLOSE int fd = open(from_here, O_WRONLY | O_CLOEXEC);
    /* dlopen returns the earlier library for a path that it has seen, so use an unusual path. */
    AUTO_FREE char *path = format_text("%s/fd/.//./%d", proc_own_directory(), remote_call->fd);
    if (recorder_image_write(fd, &call->request, target->provider.has_musl))
        return injection_write_data(injection, path, strlen(path) + 1);
    const struct injected_call undo = {SYS_close, {(uint64_t)remote_call->fd}};
    /* If close fails too, the real cause is that the thread has exited. */
    if (injection_system_call(injection, &undo, &result))
        remote_call->obstacle =
            "the recorder cannot be copied into it. Its cgroup may be out of memory";
    return false;
}

static bool send(struct remote_call *remote_call, const struct remote_target *target,
                 struct injection *injection)
{
    const struct recorder_call *call = remote_call->context;
    if (call->control ? !injection_write_data(injection, &call->request, sizeof call->request)
                      : !copy_library(remote_call, target, injection))
        return false;
    struct injected_function function = target->function;
    function.arguments[0] = injection->data;
    function.fd = call->control ? -1 : remote_call->fd;
    return injection_call_last(injection, &function);
}

const struct remote_task recorder_task = {
    prepare,
    check_filter,
    send,
    .if_forbidden = "its seccomp filter forbids system calls that the recorder needs, and could "
                    "kill the process. Start it with `whymem run` instead",
    .if_no_thread = "for 5 s, none of its threads was at a point where it could safely call the "
                    "recorder. Try again, or start it with `whymem run`",
};
