/* A healthy threaded program, which holds blocks in every way that a C library has a part in. */
#include <dlfcn.h>
#include <locale.h>
#include <pwd.h>
#include <time.h>

#include "scenario.h"

enum { WORKERS = 4, EXITED = 20 };

__thread void *t_buffer;
/* This is too much for the space that musl has among its globals for the first thread. */
#ifdef MANY_LOCALS
__thread char t_padding[5000] = {1};
#endif
void *g_empty[3], *g_aligned[3];
static pthread_key_t key;
static pthread_barrier_t barrier;

static void *filled(size_t size)
{
    return memset(malloc(size), 1, size);
}

NOINLINE static void fill_locals(void)
{
    t_buffer = filled(100000);
    pthread_setspecific(key, filled(3000));
}

static void *work(void *unused)
{
    (void)unused;
    void *volatile on_stack = filled(50000);
    fill_locals();
    scrub();
    pthread_barrier_wait(&barrier);
    idle();
    return on_stack;
}

/* Its result waits for pthread_join, in the thread's record. */
static void *finish(void *unused)
{
    (void)unused;
    volatile char used[256 << 10];
    for (size_t i = 0; i < sizeof used; i += 1024)
        used[i] = 1;
    return filled(700);
}

static void healthy(void)
{
    pthread_key_create(&key, free);
    pthread_barrier_init(&barrier, NULL, WORKERS + 1);
    for (int i = 0; i < WORKERS; i++)
        start_thread(work, NULL, "worker");
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < EXITED; i++)
        start_thread(finish, NULL, NULL);
    fill_locals();
    for (int i = 0; i < 3; i++) {
        g_empty[i] = malloc(0);
        g_aligned[i] = aligned_alloc(MIB << 2 * i, 1000);
    }
    fact("aligned", (uintptr_t)g_aligned[2]);
    setenv("ADDED", "a value", 1);
    setlocale(LC_ALL, "de_DE.UTF-8");
    localtime(&(time_t){0});
    getpwuid(0);
    fopen("/dev/null", "r");
    dlopen("no-such-library.so", RTLD_NOW);
    for (int i = 0; i < 100; i++)
        atexit(idle);
}

void *g_blocks[1000];

/* One block is written four bytes too far, over the header of the next slot. */
static void overflow(void)
{
    for (int i = 0; i < 1000; i++)
        g_blocks[i] = filled(60);
    int i = 500;
    while ((char *)g_blocks[i + 1] - (char *)g_blocks[i] != 64)
        i++;
    for (volatile char *at = g_blocks[i]; at < (char *)g_blocks[i + 1]; at++)
        *at = 'x';
    fact("victim", (uintptr_t)g_blocks[i + 1]);
    fact("freed", (uintptr_t)g_blocks[100]);
    free(g_blocks[100]);
    g_blocks[100] = NULL;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"healthy", healthy}, {"overflow", overflow}, {0}};
    return run_scenario(scenarios, argc, argv);
}
