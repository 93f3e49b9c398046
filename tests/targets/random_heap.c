/* A heap made by a seeded sequence of every kind of call, on several threads. It states how many
 * blocks and bytes g_slots holds, and how many are lost. The scenario shapes the main arena. */
#include <malloc.h>
#include <sys/mman.h>

#include "scenario.h"

enum { SLOTS = 4000, STEPS = 40000, THREADS = 3 };

void *g_slots[THREADS + 1][SLOTS];
static size_t lost_blocks, lost_bytes;
static pthread_barrier_t turn_over;
static void (*disturb)(size_t step);

static size_t pick_size(unsigned *seed)
{
    size_t kind = rand_r(seed) % 1000, spread = rand_r(seed);
    return 1 + spread % (kind < 600 ? 128 : kind < 900 ? 1200 : kind < 995 ? 20000 : 400000);
}

static void *allocate(unsigned *seed, void *old)
{
    size_t size = pick_size(seed);
    switch (rand_r(seed) % 8) {
    case 0:
        return realloc(old, size);
    case 1:
        free(old);
        return memalign((size_t)32 << rand_r(seed) % 12, size);
    case 2:
        free(old);
        return calloc(1, size);
    default:
        free(old);
        return malloc(size);
    }
}

NOINLINE static void churn(void **slots, unsigned seed)
{
    for (size_t step = 0; step < STEPS; step++) {
        void **slot = &slots[rand_r(&seed) % SLOTS];
        int action = rand_r(&seed) % 100;
        if (disturb)
            disturb(step);
        if (action < 30) {
            free(*slot);
            *slot = NULL;
        } else if (action < 32 && *slot) {
            lost_blocks++;
            lost_bytes += malloc_usable_size(*slot);
            *slot = NULL;
        } else {
            *slot = allocate(&seed, *slot);
            memset(*slot, 0xa5, malloc_usable_size(*slot));
        }
    }
    /* So that no register is left with a lost block's address. */
    slots[0] = realloc(slots[0], 8);
    memset(slots[0], 0xa5, malloc_usable_size(slots[0]));
}

static void *work(void *slots)
{
    churn(slots, strtoul(argument, NULL, 10) * 100 + ((void **)slots - g_slots[0]) / SLOTS);
    scrub();
    pthread_barrier_wait(&turn_over);
    idle();
    return NULL;
}

static void plain(void)
{
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    pthread_barrier_init(&turn_over, NULL, 2);
    churn(g_slots[0], strtoul(argument, NULL, 10));
    disturb = NULL;
    for (int i = 1; i <= THREADS; i++) {
        start_thread(work, g_slots[i], NULL);
        pthread_barrier_wait(&turn_over);
    }
    size_t blocks = 0, bytes = 0;
    for (int i = 0; i <= THREADS; i++) {
        for (int slot = 0; slot < SLOTS; slot++) {
            blocks += g_slots[i][slot] != NULL;
            bytes += malloc_usable_size(g_slots[i][slot]);
        }
    }
    fact("held_blocks", blocks);
    fact("held_bytes", bytes);
    fact("lost_blocks", lost_blocks);
    fact("lost_bytes", lost_bytes);
}

static void block_brk(size_t step)
{
    if (step == 2000 && mmap(sbrk(0) + (-(uintptr_t)sbrk(0) & 4095), 4096, PROT_NONE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        abort();
}

/* A mapping stands in brk's way, so the main arena goes on in pieces from mmap. */
static void scattered(void)
{
    disturb = block_brk;
    plain();
}

static void take_from_brk(size_t step)
{
    if (step % 1000 == 500)
        memset(sbrk(10000), 0xa5, 10000);
}

/* The program calls sbrk itself, which leaves gaps in the main arena. */
static void foreign_sbrk(void)
{
    disturb = take_from_brk;
    plain();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"plain", plain}, {"scattered", scattered}, {"foreign-sbrk", foreign_sbrk}, {0}};
    return run_scenario(scenarios, argc, argv);
}
