/* Stops itself, and then has malloc split and merge chunks over the headers of freed blocks. It
 * ends in a loop of one instruction. Nothing is lost. */
#include <signal.h>

#include "scenario.h"

enum { BLOCK_COUNT = 40, BLOCK_BYTES = 2000 };

void *volatile g_blocks[BLOCK_COUNT], *volatile g_fence, *volatile g_kept[2];

int main(void)
{
    puts("ready");
    fflush(stdout);
    /* The first half becomes one free chunk, and the second half joins the top chunk. */
    for (size_t i = 0; i < BLOCK_COUNT; i++) {
        if (i == BLOCK_COUNT / 2)
            g_fence = malloc(BLOCK_BYTES);
        g_blocks[i] = malloc(BLOCK_BYTES);
    }
    for (size_t i = 0; i < BLOCK_COUNT; i++) {
        free(g_blocks[i]);
        g_blocks[i] = NULL;
    }
    scrub();
    raise(SIGSTOP);
    g_kept[0] = malloc(BLOCK_BYTES);
    g_kept[1] = malloc((size_t)BLOCK_COUNT / 2 * BLOCK_BYTES);
    free(g_kept[1]);
    free(g_kept[0]);
    for (;;)
        continue;
}
