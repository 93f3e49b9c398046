/* The blocks that mimalloc keeps in unusual ways. It calls mimalloc by its own names. */
#include <mimalloc.h>

#include "scenario.h"

void *g_large[5], *g_in_heap[1000];
mi_heap_t *g_heap;
static void *to_free[2];

static void *free_remotely(void *unused)
{
    for (size_t i = 0; i < 2; i++)
        mi_free(__atomic_exchange_n(&to_free[i], NULL, __ATOMIC_ACQ_REL));
    return unused;
}

/* Only one block of 20 MiB is lost. */
static void unusual(void)
{
    g_large[0] = mi_malloc(3072 * MIB);
    g_large[1] = mi_malloc_aligned(MIB, 64 * MIB);
    g_large[2] = mi_malloc_aligned(MIB, 2 * MIB);
    g_large[3] = mi_malloc_aligned(40 * MIB, 4 * MIB);
    g_large[4] = mi_malloc(5 * MIB);
    size_t bytes = 0;
    for (size_t i = 0; i < 5; i++) {
        memset(g_large[i], 1, MIB);
        bytes += mi_usable_size(g_large[i]);
    }
    fact("large_bytes", bytes);

    g_heap = mi_heap_new();
    for (size_t i = 0; i < 1000; i++)
        g_in_heap[i] = memset(mi_heap_malloc(g_heap, 128), 1, 128);

    void *lost = mi_malloc(20 * MIB);
    fact("lost_bytes", mi_usable_size(lost));
    wipe(lost, 20 * MIB);

    to_free[0] = memset(mi_malloc(40 * MIB), 1, 40 * MIB);
    to_free[1] = memset(mi_malloc(3 * MIB), 1, 3 * MIB);
    pthread_join(start_thread(free_remotely, NULL, NULL), NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"unusual", unusual}, {0}};
    return run_scenario(scenarios, argc, argv);
}
