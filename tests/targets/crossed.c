/* Many blocks that point at random others, some into their middle. Threads that search it meet. */
#include "scenario.h"

enum { HELD = 200000, LOST = 1000, FIRST = 20000, LARGE_BYTES = 4096 };

struct node {
    struct node *next;
    char *other;
};

struct node *g_first[FIRST];

NOINLINE static void fill(void)
{
    struct node **all = malloc(HELD * sizeof(struct node *));
    unsigned seed = 1;
    for (size_t i = 0; i < HELD; i++) {
        all[i] = calloc(1, i % 100 ? sizeof(struct node) : LARGE_BYTES);
        all[i]->next = g_first[i % FIRST];
        g_first[i % FIRST] = all[i];
    }
    for (size_t i = 0; i < HELD; i += 8) {
        size_t other = (size_t)rand_r(&seed) % HELD;
        all[i]->other = i % 16 ? (char *)all[other] : (char *)all[other - other % 100] + 3000;
    }
    for (size_t i = 0; i < LOST; i++)
        wipe(malloc(100), 100);
    wipe(all, HELD * sizeof(struct node *));
    free(all);
}

int main(void)
{
    fill();
    fact("held_blocks", HELD);
    fact("lost_blocks", LOST);
    scrub();
    answer();
}
