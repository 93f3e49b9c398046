/* A heap that lists its own blocks, under any allocator. Each scenario says its right answer. */
#include <fcntl.h>
#include <malloc.h>

#include "scenario.h"

#define WEAK __attribute__((weak))
WEAK int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);
WEAK int MallocExtension_GetNumericProperty(const char *name, size_t *value);

enum { THREADS = 6, EACH = 6000, LOST_EACH = 100 };

/* Thread i fills row i, and the next thread frees a part of it. */
void *g_blocks[THREADS][EACH];
void *g_huge;
static uintptr_t hidden_lost[THREADS][LOST_EACH]; /* negated, so that they are no pointers */
static pthread_barrier_t barrier;

static size_t pick_size(unsigned *seed)
{
    unsigned kind = rand_r(seed) % 1000, spread = rand_r(seed);
    return 1 + spread % (kind < 700 ? 100 : kind < 950 ? 1000 : kind < 995 ? 14000 : 300000);
}

static void *allocate(unsigned *seed)
{
    size_t size = pick_size(seed);
    void *block = NULL;
    if (rand_r(seed) % 50 == 0 && posix_memalign(&block, 32 << rand_r(seed) % 8, size) != 0)
        abort();
    block = block ? block : malloc(size);
    return memset(block, 0xa5, malloc_usable_size(block));
}

NOINLINE static void fill_row(size_t row)
{
    unsigned seed = row + 1;
    for (size_t i = 0; i < EACH; i++) {
        g_blocks[row][i] = allocate(&seed);
        if (i % (EACH / LOST_EACH) == 0)
            hidden_lost[row][i / (EACH / LOST_EACH)] = -(uintptr_t)allocate(&seed);
    }
}

NOINLINE static void free_part(size_t row, size_t step)
{
    for (size_t i = step / 2; i < EACH; i += step) {
        free(g_blocks[row][i]);
        g_blocks[row][i] = NULL;
    }
}

/* The last two threads exit. */
static void *work(void *number)
{
    size_t row = (size_t)number;
    fill_row(row);
    free_part(row, 7);
    pthread_barrier_wait(&barrier);
    free_part((row + 1) % THREADS, 3);
    scrub();
    pthread_barrier_wait(&barrier);
    if (row < THREADS - 2)
        idle();
    return NULL;
}

static void list_block(int fd, const char *state, void *block)
{
    char line[80];
    if (block)
        (void)!write(fd, line,
                     (size_t)sprintf(line, "%s %p %zu\n", state, block, malloc_usable_size(block)));
}

static void state_counters(void)
{
    size_t value, size = sizeof value;
    if (mallctl && mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0) {
        if (mallctl("stats.allocated", &value, &size, NULL, 0) == 0)
            fact("allocated_with_caches", value);
        if (mallctl("stats.arenas.4096.tcache_bytes", &value, &size, NULL, 0) == 0)
            fact("cached", value);
    }
    if (MallocExtension_GetNumericProperty &&
        MallocExtension_GetNumericProperty("generic.current_allocated_bytes", &value))
        fact("allocated", value);
}

/* Writes each held and lost block to the file ARGUMENT, with its address and usable size. */
static void list(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (size_t row = 0; row < THREADS; row++)
        threads[row] = start_thread(work, (void *)row, NULL);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    pthread_join(threads[THREADS - 1], NULL);
    pthread_join(threads[THREADS - 2], NULL);
    g_huge = malloc(70 * MIB);
    int fd = open(argument, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    list_block(fd, "held", g_huge);
    for (size_t row = 0; row < THREADS; row++) {
        for (size_t i = 0; i < EACH; i++)
            list_block(fd, "held", g_blocks[row][i]);
        for (size_t i = 0; i < LOST_EACH; i++)
            list_block(fd, "lost", (void *)-hidden_lost[row][i]);
    }
    close(fd);
    state_counters();
}

/* Each thread replaces random blocks, now and then in another thread's row, and in bursts. */
static void *churn(void *number)
{
    unsigned seed = (unsigned)(size_t)number + 1;
    for (;; count++) {
        size_t row = rand_r(&seed) % 8 ? (size_t)number : (size_t)rand_r(&seed) % 2;
        size_t first = rand_r(&seed) % 1000, length = rand_r(&seed) % 16 ? 1 : 1000;
        size_t size = length > 1 ? 1 + pick_size(&seed) % 2000 : pick_size(&seed);
        for (size_t i = first; i < first + length; i++)
            free(__atomic_exchange_n(&g_blocks[row][i], NULL, __ATOMIC_ACQ_REL));
        for (size_t i = first; i < first + length; i++)
            free(__atomic_exchange_n(&g_blocks[row][i], malloc(size), __ATOMIC_ACQ_REL));
    }
    return NULL;
}

/* Two threads do nothing but call malloc and free. Nothing is ever lost. */
static void busy(void)
{
    start_thread(churn, (void *)0, NULL);
    start_thread(churn, (void *)1, NULL);
}

void *g_survivors[512];

/* 512 blocks of 200 bytes are left of 32,768, evenly spread. */
static void pinned(void)
{
    static void *all[32768];
    for (size_t i = 0; i < 32768; i++)
        all[i] = memset(malloc(200), 1, 200);
    for (size_t i = 0; i < 32768; i++) {
        if (i % 64 == 0)
            g_survivors[i / 64] = all[i];
        else
            free(all[i]);
        all[i] = NULL;
    }
}

/* A burst of 64 MiB has been freed, but for one block after it. */
static void burst(void)
{
    for (size_t i = 0; i < 4096; i++)
        g_blocks[0][i] = memset(malloc(16 * KIB), 1, 16 * KIB);
    g_huge = malloc(16 * KIB);
    for (size_t i = 0; i < 4096; i++) {
        free(g_blocks[0][i]);
        g_blocks[0][i] = NULL;
    }
}

struct {
    char *begin, *end, *capacity;
} g_vectors[500];

/* After the block of each vector, full or not, comes a lost one of the same size: 500 in all. */
static void vectors(void)
{
    for (size_t i = 0; i < 500; i++) {
        size_t size = i < 490 ? 1024 : 32 * KIB;
        char *block = memset(malloc(size), 1, size);
        g_vectors[i] = (__typeof__(*g_vectors)){block, block + size / (1 + i % 2), block + size};
        wipe(malloc(size), size);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"list", list},       {"busy", busy},
                                                {"pinned", pinned},   {"burst", burst},
                                                {"vectors", vectors}, {0}};
    return run_scenario(scenarios, argc, argv);
}
