/* Heaps that a bug has damaged. Each has 2,000 blocks in g_blocks and 10 lost ones besides. */
#include <malloc.h>

#include "scenario.h"

enum { BLOCKS = 2000, SIZE = 200, LOST = 10 };

void *g_blocks[BLOCKS];
void *g_extra[32];

static void populate(void)
{
    for (int i = 0; i < LOST; i++)
        g_blocks[0] = calloc(1, 5000);
    for (int i = 0; i < BLOCKS; i++)
        g_blocks[i] = calloc(1, SIZE);
}

NOINLINE static uintptr_t *words_of(void *block)
{
    return block;
}

static void overflow(void)
{
    populate();
    memset(words_of(g_blocks[1000]), 'A', SIZE + 8);
    fact("block", (uintptr_t)g_blocks[1000]);
}

/* Frees every other one of 32 blocks, which fills the tcache and puts the rest in a bin. */
static void free_some(size_t size, uintptr_t **first, uintptr_t **last)
{
    populate();
    for (int i = 0; i < 32; i++)
        g_extra[i] = calloc(1, size);
    *first = words_of(g_extra[0]);
    *last = words_of(g_extra[30]);
    for (int i = 0; i < 32; i += 2) {
        free(g_extra[i]);
        g_extra[i] = NULL;
    }
}

static void link_to(uintptr_t *from, uintptr_t to)
{
    from[0] = to ^ (uintptr_t)from >> 12;
}

static void tcache_cycle(void)
{
    uintptr_t *first, *last;
    free_some(40, &first, &last);
    link_to(first, (uintptr_t)first);
}

static void fastbin_cycle(void)
{
    uintptr_t *first, *last;
    free_some(40, &first, &last);
    link_to(last, (uintptr_t)(last - 2));
}

static void bin_cycle(void)
{
    uintptr_t *first, *last;
    free_some(2000, &first, &last);
    last[0] = (uintptr_t)(last - 2);
}

static void wild_link(void)
{
    uintptr_t *first, *last;
    free_some(40, &first, &last);
    first[0] = 0x4141414141414141;
}

static void mapped_header(void)
{
    populate();
    g_extra[0] = calloc(1, MIB);
    words_of(g_extra[0])[-1] = 0x4141414141414141;
}

/* A free chunk's link leads to the main arena, whose bins are then wiped. */
static void arena(void)
{
    uintptr_t *first, *last;
    free_some(2000, &first, &last);
    memset((void *)first[0], 0x41, 2048 + 32);
}

/* Overwrites words all over the heap, as ARGUMENT seeds it, with junk, sizes and pointers. */
static void scribbled(void)
{
    uintptr_t *first, *last;
    unsigned seed = strtoul(argument, NULL, 10);
    free_some(24 + seed % 5 * 400, &first, &last);
    uintptr_t *start = words_of(g_blocks[0]);
    size_t words = last - start;
    for (int i = 0; i < 3000; i++) {
        uintptr_t choices[] = {rand_r(&seed) % 4096, (uintptr_t)(start + rand_r(&seed) % words),
                               (uintptr_t)rand_r(&seed) << 33, -(uintptr_t)(rand_r(&seed) % 256)};
        start[rand_r(&seed) % words] = choices[rand_r(&seed) % 4];
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"overflow", overflow},   {"tcache-cycle", tcache_cycle}, {"fastbin-cycle", fastbin_cycle},
        {"bin-cycle", bin_cycle}, {"wild-link", wild_link},       {"mapped-header", mapped_header},
        {"arena", arena},         {"scribbled", scribbled},       {0}};
    return run_scenario(scenarios, argc, argv);
}
