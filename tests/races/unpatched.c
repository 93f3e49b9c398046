/*
 * Stands in for the recorder's patch.c and system call, in a copy that is built for
 * ThreadSanitizer. Nothing is patched, and threads.c calls the hooks itself.
 */
#include "tests/races/unpatched.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/blocks.h"
#include "recorder/control.h"
#include "recorder/patch.h"

/* It never reuses an address, and shares nothing between threads that could hide a race. */
static uint64_t allocate(uint64_t size)
{
    static __thread uint64_t next;
    next = next ? next : (uint64_t)gettid() % 4096 << 32 | UINT64_C(1) << 45;
    return next += 16 * size;
}

static uint64_t reallocate(uint64_t old, uint64_t size)
{
    (void)old;
    return allocate(size);
}

static uint64_t give_first(uint64_t first)
{
    return first;
}

static uint64_t succeed(void)
{
    return 0;
}

static const struct hook *find_hook(const char *name)
{
    const struct hook *hook = block_hooks;
    while (strcmp(hook->name, name) != 0)
        hook = hook[1].name ? hook + 1 : other_hooks;
    return hook;
}

static void set_real(const char *name, void (*real)(void))
{
    *find_hook(name)->real = (hook_function *)real;
}

bool patch_prepare(void)
{
    set_real("malloc", (void (*)(void))allocate);
    set_real("realloc", (void (*)(void))reallocate);
    set_real("free", (void (*)(void))succeed);
    set_real("mmap", (void (*)(void))give_first);
    set_real("munmap", (void (*)(void))succeed);
    set_real("dlclose", (void (*)(void))succeed);
    return true;
}

bool patch_apply(bool is_hooked)
{
    (void)is_hooked;
    return true;
}

/* The sanitizer must see tables come and go, as the kernel reuses their addresses. */
long system_call(long number, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth,
                 uint64_t fifth, uint64_t sixth)
{
    void *address = (void *)(uintptr_t)first;
    long result = number == SYS_munmap ? munmap(address, second)
                  : number == SYS_mmap && !address
                      ? (long)mmap(NULL, second, (int)third, (int)fourth, -1, 0)
                      : syscall(number, first, second, third, fourth, fifth, sixth);
    return result == -1 ? -errno : result;
}

void unpatched_load(void)
{
    header.request.serial = 1;
    control_initialize(NULL);
}

hook_function *unpatched_hook(const char *name)
{
    return (hook_function *)find_hook(name)->own;
}

void unpatched_request(enum recorder_state state, uint64_t sample_bytes)
{
    ((void (*)(const struct recorder_request *))(uintptr_t)header.control)(
        &(struct recorder_request){1, sample_bytes, RECORDER_DEFAULT_CAP, .state = state});
}

uint64_t unpatched_count_blocks(void)
{
    uint64_t count = 0;
    for (struct recorder_shard *shard = shards; shard < shards + RECORDER_SHARDS; shard++) {
        if (!system_lock(&shard->lock))
            abort();
        count += shard->count + shard->recent_count;
        system_unlock(&shard->lock);
    }
    return count;
}
