/*
 * For the recorder on musl. Each line of input names a case, which allocates memory and keeps it.
 * The answer is the number of bytes that the case has asked for, or has had libc ask for.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "scenario.h"

void *g_kept[100000];
static _Atomic size_t kept_count;

static size_t keep(void *block, size_t size)
{
    g_kept[kept_count++] = block;
    return size;
}

#define CASE(name) NOINLINE static size_t name(void)

CASE(by_malloc)
{
    free(malloc(77));
    return keep(malloc(1001), 1001) + keep(malloc(MIB), MIB);
}

CASE(by_calloc)
{
    return keep(calloc(3, 1002), 3006);
}

CASE(by_realloc)
{
    return keep(realloc(realloc(NULL, 10), 5003), 5003);
}

CASE(by_alignment)
{
    void *block = NULL;
    if (posix_memalign(&block, 256, 700) != 0)
        abort();
    return keep(block, 700) + keep(memalign(64, 300), 300) + keep(aligned_alloc(4096, 8192), 8192);
}

CASE(by_strdup)
{
    static char text[] = "hello";
    __asm__ volatile("" : : "r"(text) : "memory");
    return keep(strdup(text), 6) + keep(strndup(text, 3), 4);
}

CASE(by_asprintf)
{
    char *text;
    return asprintf(&text, "%99d", 1) > 0 ? keep(text, 100) : 0;
}

CASE(by_mmap)
{
    char *pages = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return keep(memset(pages, 1, MIB), MIB);
}

static int compare(const void *left, const void *right)
{
    keep(malloc(55), 55);
    return *(const int *)left - *(const int *)right;
}

CASE(in_callback)
{
    size_t before = kept_count;
    qsort((int[]){3, 1, 2}, 3, sizeof(int), compare);
    return (kept_count - before) * 55;
}

static void on_signal(int number)
{
    (void)number;
    keep(malloc(66), 66);
}

CASE(in_handler)
{
    signal(SIGUSR2, on_signal);
    raise(SIGUSR2);
    return 66;
}

/* Also checks that the program's own keys keep their values. */
static pthread_key_t key;
static pthread_barrier_t barrier;

NOINLINE static void *in_threads(void *value)
{
    pthread_setspecific(key, &value);
    for (int i = 0; i < 1000; i++) {
        free(malloc(200));
        keep(malloc(100), 100);
    }
    if (pthread_getspecific(key) != &value)
        abort();
    return NULL;
}

/* This thread is older than the recorder. */
static void *old_thread(void *value)
{
    for (;;) {
        pthread_barrier_wait(&barrier);
        in_threads(value);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

CASE(run_threads)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        threads[i] = start_thread(in_threads, NULL, NULL);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    return (size_t)4 * 1000 * 100;
}

CASE(new_thread)
{
    start_thread((void *(*)(void *))idle, NULL, "idler");
    return 0;
}

CASE(many_callocs)
{
    for (int i = 0; i < 50000; i++)
        keep(calloc(1, 200), 200);
    return (size_t)50000 * 200;
}

CASE(forked)
{
    int status;
    if (fork() == 0)
        _exit(!by_malloc());
    return wait(&status) > 0 && status == 0;
}

CASE(loaded)
{
    return dlopen(argument, RTLD_NOW) ? 1234 : 0;
}

/* The process has only this thread, and aborts if the wait ends. */
static void wait_for_ever(const char *way)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    static sem_t semaphore;
    dprintf(STDOUT_FILENO, "ready\n");
    pthread_mutex_lock(&mutex);
    sem_init(&semaphore, 0, 0);
    if (strcmp(way, "condition") == 0)
        pthread_cond_wait(&condition, &mutex);
    else if (strcmp(way, "semaphore") == 0)
        sem_wait(&semaphore);
    else
        epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, -1);
    abort();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        size_t (*run)(void);
    } cases[] = {{"by_malloc", by_malloc},   {"by_calloc", by_calloc},
                 {"by_realloc", by_realloc}, {"by_alignment", by_alignment},
                 {"by_strdup", by_strdup},   {"by_asprintf", by_asprintf},
                 {"by_mmap", by_mmap},       {"in_callback", in_callback},
                 {"in_handler", in_handler}, {"in_threads", run_threads},
                 {"new_thread", new_thread}, {"many_callocs", many_callocs},
                 {"forked", forked},         {"loaded", loaded}};
    argument = argv[argc - 1];
    if (argc > 2)
        wait_for_ever(argument);
    pthread_key_create(&key, NULL);
    pthread_barrier_init(&barrier, NULL, 2);
    start_thread(old_thread, NULL, NULL);
    dprintf(STDOUT_FILENO, "ready\n");
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = 0;
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
            if (strcmp(line, cases[i].name) == 0)
                dprintf(STDOUT_FILENO, "%zu\n", cases[i].run());
    }
}
