/*
 * Frees 64 MiB that its allocator keeps, and checks after each line of input that its live blocks
 * and its errno are unchanged. With SECOND_MALLOC and SECOND_FREE, it does so in two allocators.
 */
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

#include "scenario.h"

#ifdef SECOND_MALLOC
void *SECOND_MALLOC(size_t size);
void SECOND_FREE(void *block);
#endif

enum { BLOCKS = 4096, BLOCK_BYTES = 16 << 10, KEEP_EVERY = 4096 };
static char *g_blocks[2][BLOCKS];
static size_t g_keep_every = KEEP_EVERY;

static void burst_in(char **blocks, void *(*allocate)(size_t), void (*release)(void *))
{
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = memset(allocate(BLOCK_BYTES), 'k', BLOCK_BYTES);
    for (size_t i = 0; i < BLOCKS; i++) {
        if ((i + 1) % g_keep_every) {
            release(blocks[i]);
            blocks[i] = NULL;
        }
    }
}

static void burst(void)
{
    burst_in(g_blocks[0], malloc, free);
#ifdef SECOND_MALLOC
    burst_in(g_blocks[1], SECOND_MALLOC, SECOND_FREE);
#endif
}

/* madvise fails on a locked page, and so sets errno. */
static void locked(void)
{
    burst();
    if (mlock(g_blocks[0][KEEP_EVERY - 1] - MIB, 1) != 0)
        abort();
}

#ifdef __GLIBC__
#include <linux/filter.h>
#include <linux/seccomp.h>

/* The argument is the number of a system call that kills the process. */
static void filtered(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strtoul(argument, NULL, 10), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    burst();
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) != 0)
        abort();
}
#else
#define filtered abort
#endif

static void loading(void)
{
    burst();
    if (!dlopen(argument, RTLD_NOW))
        abort();
}

static void trimmed_by_tcmalloc(void)
{
    burst();
    ((void (*)(void))dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory"))();
}

static void *wait_for_ever(void *unused)
{
    idle();
    return unused;
}

static void threaded(void)
{
    start_thread(wait_for_ever, NULL, NULL);
    burst();
}

/* A live block stays in each 4 MiB. */
static void scattered(void)
{
    g_keep_every = 256;
    burst();
}

static pthread_barrier_t g_done;

static void *work_and_wait(void *work)
{
    ((void (*)(void))work)();
    pthread_barrier_wait(&g_done);
    return wait_for_ever(NULL);
}

/* The free memory belongs to a thread that then waits. The argument may be "scattered". */
static void worker(void)
{
    pthread_barrier_init(&g_done, NULL, 2);
    start_thread(work_and_wait, strcmp(argument, "scattered") == 0 ? scattered : burst, NULL);
    pthread_barrier_wait(&g_done);
}

static void *work_and_end(void *unused)
{
    scattered();
    return unused;
}

static void ended(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work_and_end, NULL);
    pthread_join(thread, NULL);
}

static void sleeping(void)
{
    burst();
    dprintf(STDOUT_FILENO, "ready\n");
    for (;;)
        nanosleep(&(struct timespec){1000, 0}, NULL);
}

#ifdef IN_JEMALLOC
#include <jemalloc/jemalloc.h>

static extent_hooks_t hooks;

/* jemalloc calls this from inside mallocx, with a lock held. */
static void *wait_inside(extent_hooks_t *own, void *address, size_t size, size_t alignment,
                         bool *zero, bool *commit, unsigned arena)
{
    char byte;
    if (write(STDOUT_FILENO, "ready\n", 6) > 0)
        while (read(STDIN_FILENO, &byte, 1) > 0)
            continue;
    _exit(0);
}

static void inside(void)
{
    extent_hooks_t *old, *new = &hooks;
    size_t size = sizeof old;
    mallctl("arena.0.extent_hooks", &old, &size, NULL, 0);
    hooks = *old;
    hooks.alloc = wait_inside;
    mallctl("arena.0.extent_hooks", NULL, NULL, &new, size);
    g_blocks[0][0] = mallocx(1024 * MIB, MALLOCX_ARENA(0));
}
#else
#define inside abort
#endif

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"burst", burst},
                                                {"locked", locked},
                                                {"filtered", filtered},
                                                {"loading", loading},
                                                {"trimmed_by_tcmalloc", trimmed_by_tcmalloc},
                                                {"threaded", threaded},
                                                {"sleeping", sleeping},
                                                {"inside", inside},
                                                {"scattered", scattered},
                                                {"worker", worker},
                                                {"ended", ended},
                                                {0}};
    argument = argv[argc - 1];
    for (const struct scenario *each = scenarios; each->name; each++)
        if (strcmp(each->name, argv[1]) == 0)
            each->run();
    dprintf(STDOUT_FILENO, "ready\n");
    errno = EDOM;
    for (char byte; read(STDIN_FILENO, &byte, 1) > 0; errno = EDOM) {
        if (errno != EDOM)
            abort();
        for (size_t i = 0; i < (size_t)2 * BLOCKS; i++)
            for (size_t at = 0; g_blocks[i / BLOCKS][i % BLOCKS] && at < BLOCK_BYTES; at++)
                if (g_blocks[i / BLOCKS][i % BLOCKS][at] != 'k')
                    abort();
        dprintf(STDOUT_FILENO, "alive 0\n");
    }
}
