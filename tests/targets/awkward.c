/* Does one thing that is hard on a recorder, named by its argument, and then prints a line. */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <threads.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))
enum { PAGE = 4096, MIB = 1 << 20, READ_WRITE = PROT_READ | PROT_WRITE };

void *volatile g_kept;
static char *depth;

static char *map(size_t size, int protection, int flags)
{
    return g_kept = mmap(NULL, size, protection, flags | MAP_ANONYMOUS, -1, 0);
}

OPAQUE static void leaf(void)
{
    g_kept = malloc(10);
}

OPAQUE static void middle(void)
{
    leaf();
    g_kept = NULL;
}

OPAQUE static void at_depth(void)
{
    g_kept = alloca((size_t)((char *)__builtin_frame_address(0) - depth));
    middle();
}

OPAQUE static void descend(int levels)
{
    volatile char room[1000];
    levels ? descend(levels - 1) : at_depth();
    room[0] = 0;
}

/* A second way to the same depth has a guard page where the first had return addresses. */
OPAQUE static void guard_page(void)
{
    char room[4 * PAGE], *guard = room + PAGE - (uintptr_t)room % PAGE;
    mprotect(guard, PAGE, PROT_NONE);
    at_depth();
    mprotect(guard, PAGE, READ_WRITE);
}

OPAQUE static void commit_ends(char *pages)
{
    g_kept = pages + mprotect(pages, MIB, READ_WRITE) + mprotect(pages + 7L * MIB, MIB, READ_WRITE);
}

OPAQUE static void commit_middle(char *pages)
{
    g_kept = pages + mprotect(pages, 8L * MIB, READ_WRITE);
}

OPAQUE static void lock_and_unlock(char *pages)
{
    g_kept = pages + mprotect(pages, 8L * MIB, PROT_NONE) + mprotect(pages, 8L * MIB, READ_WRITE);
}

OPAQUE static void seal(void)
{
    g_kept = g_kept + mprotect(memset(map(MIB, READ_WRITE, MAP_PRIVATE), 1, MIB), MIB, PROT_NONE);
}

static int idle(void *unused)
{
    return pause() + (unused != NULL);
}

OPAQUE static void protections(void)
{
    char *pages = map(8L * MIB, PROT_NONE, MAP_PRIVATE);
    commit_ends(pages);
    commit_middle(pages);
    lock_and_unlock(pages);
    seal();
    char *shared = map(256L * PAGE, READ_WRITE, MAP_SHARED);
    for (size_t i = 0; i < 256; i++)
        mprotect(shared + i * PAGE, PAGE, READ_WRITE);
    thrd_t thread;
    g_kept = g_kept + thrd_create(&thread, idle, NULL);
}

static atomic_int is_held;

static void hold(int signal)
{
    for (is_held = signal; is_held;)
        usleep(20);
}

static void *map_forever(void *unused)
{
    while (!unused)
        munmap(mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
    return NULL;
}

/* As a collector does, it holds another thread wherever that is, and maps memory meanwhile. */
static void stop_the_world(void)
{
    pthread_t thread;
    signal(SIGUSR1, hold);
    pthread_create(&thread, NULL, map_forever, NULL);
    for (int i = 0; i < 300; i++, is_held = 0, usleep(200)) {
        for (pthread_kill(thread, SIGUSR1); !is_held;)
            usleep(20);
        munmap(map(PAGE, READ_WRITE, MAP_PRIVATE), PAGE);
    }
    pthread_kill(thread, SIGUSR1);
}

OPAQUE static void after_a_failure(void)
{
    volatile size_t too_much = SIZE_MAX / 2 + 99;
    g_kept = malloc(too_much);
    for (int i = 0; i < 50000; i++)
        g_kept = malloc(1000);
}

/* Fills small tables, empties them, and keeps 1,000 blocks. */
OPAQUE static void after_the_cap(void)
{
    static void *volatile blocks[400000];
    for (size_t i = 0; i < 400000; i++)
        blocks[i] = malloc(600);
    for (size_t i = 0; i < 400000; i++)
        free(blocks[i]);
    for (size_t i = 0; i < 1000; i++)
        leaf();
}

int main(int count, char **words)
{
    const char *mode = count > 1 ? words[1] : "";
    depth = (char *)__builtin_frame_address(0) - 65536;
    if (strcmp(mode, "guard") == 0)
        descend(30), guard_page();
    else if (strcmp(mode, "protections") == 0)
        protections();
    else if (strcmp(mode, "held") == 0)
        stop_the_world();
    else if (strcmp(mode, "failure") == 0)
        after_a_failure();
    else if (strcmp(mode, "cap") == 0)
        after_the_cap();
    else if (strcmp(mode, "unload") == 0)
        dlclose(dlopen(words[2], RTLD_NOW));
    puts("ready");
    fflush(stdout);
    return (int)sleep(1000) + 1;
}
