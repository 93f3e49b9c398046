/* Programs that invite a wrong answer. Each scenario says the right one. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <time.h>

#include "scenario.h"

static void *filled(size_t size)
{
    void *block = memset(malloc(size), 0xa5, size);
    wipe(block, 1);
    return block;
}

char *pool_base, *pool_next, *a_first_string, *z_last_string, *g_cursor;

static char *take(size_t size)
{
    if (!pool_base)
        pool_base =
            mmap(NULL, 32 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pool_next = pool_next ? pool_next : pool_base + 16;
    pool_next += size;
    return memset(pool_next - size, 1, size);
}

/* An allocator of the program's own has lost 16 MiB. No global holds that, least of all a string.
 */
static void own_allocator(void)
{
    a_first_string = take(16);
    for (int i = 0; i < 4096; i++)
        take(4096);
    z_last_string = take(16);
}

/* pool_base holds a buffer of 16 MiB, in which two other globals are only cursors. */
static void buffer(void)
{
    g_cursor = take(16 * MIB) + MIB;
}

/* 16 MiB is mapped, and only a pointer into its middle is left. That proves no ownership. */
static void middle(void)
{
    g_cursor = take(16 * MIB) + MIB + 8;
    pool_base = pool_next = NULL;
}

/* Only the kernel points at 256 connections of 8,000 bytes and 8 jobs of 64 KiB. Nothing is lost.
 */
static void kernel(void)
{
    int epoll = epoll_create1(0);
    for (int i = 0; i < 256; i++)
        epoll_ctl(epoll, EPOLL_CTL_ADD, eventfd(0, 0),
                  &(struct epoll_event){EPOLLIN, {.ptr = filled(8000)}});
    for (int i = 0; i < 8; i++) {
        timer_t timer;
        timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){{.sival_ptr = filled(64 * KIB)}, SIGUSR1, SIGEV_SIGNAL},
                     &timer);
    }
}

uintptr_t g_queue;

/* g_queue holds a list of 1,000, in which every link has a counter in its high bits. */
static void tagged(void)
{
    for (uintptr_t i = 1; i <= 1000; i++) {
        uintptr_t *node = filled(i % 2 ? 200 : 4000);
        *node = g_queue;
        g_queue = (uintptr_t)node | i << 48 | i % 4;
    }
}

static void *hold_on_stack(void *ready)
{
    void *volatile block = filled(8 * MIB);
    pthread_barrier_wait(ready);
    idle();
    return block;
}

/* The thread that is named ARGUMENT holds 8 MiB. */
static void named(void)
{
    static pthread_barrier_t ready;
    pthread_barrier_init(&ready, NULL, 2);
    start_thread(hold_on_stack, &ready, argument);
    pthread_barrier_wait(&ready);
}

NOINLINE static void leak_one(int signal_number)
{
    wipe(malloc(100 * KIB), 100 * KIB);
    count += signal_number > 0;
}

/* 2,000 KiB is lost, and each SIGUSR1 loses 100 KiB more. ARGUMENT may ask for a second libc. */
static void second_libc(void)
{
    if (strcmp(argument, "dlmopen") == 0 && !dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW))
        abort();
    for (int i = 0; i < 20; i++)
        leak_one(0);
    signal(SIGUSR1, leak_one);
}

NOINLINE static void *region_alloc(size_t size)
{
    return filled(size);
}

NOINLINE static void load_images(void)
{
    a_first_string = region_alloc(3 * MIB);
}

NOINLINE static void load_fonts(void)
{
    z_last_string = region_alloc(2 * MIB);
}

NOINLINE static void reserve(void)
{
    pool_base = calloc(1, 1024 * MIB);
}

/* By resident bytes, the sites are load_images, load_fonts and reserve. region_alloc is a wrapper.
 */
static void sites(void)
{
    reserve();
    load_images();
    load_fonts();
}

struct {
    long settings[40];
    void *sessions;
    long limits[10];
    void *replies, *last_reply, *name;
} g_server;

static void *make_list(size_t length, size_t size)
{
    void *head = NULL;
    while (length--) {
        void **node = filled(size);
        *node = head;
        head = node;
    }
    return head;
}

/* Two fields of g_server hold 6 MB of small blocks and 8 MB of large ones. A third shares those. */
static void fields(void)
{
    memset(&g_server, 1, sizeof g_server);
    g_server.sessions = make_list(50000, 120);
    g_server.replies = g_server.last_reply = make_list(1000, 8000);
    for (int i = 0; i < 500; i++)
        g_server.last_reply = *(void **)g_server.last_reply;
    g_server.name = filled(20);
}

/* The test links this file with a second copy, whose `cache` holds 1 MiB. This one holds 3 MiB. */
static void *volatile cache;

__attribute__((constructor)) static void fill_cache(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "statics") == 0)
        cache = filled(strcmp(__FILE_NAME__, "misleading.c") == 0 ? 3 * MIB : MIB);
}

__attribute__((weak)) int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"own_allocator", own_allocator},
                                                {"buffer", buffer},
                                                {"middle", middle},
                                                {"kernel", kernel},
                                                {"tagged", tagged},
                                                {"named", named},
                                                {"second_libc", second_libc},
                                                {"sites", sites},
                                                {"fields", fields},
                                                {"statics", scrub},
                                                {0}};
    return run_scenario(scenarios, argc, argv);
}
