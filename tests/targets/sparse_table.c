/* A table of many pages holds all blocks. Its pointers are far apart, and one begins each page. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCKS = 64, STRIDE = 128, TABLE_BYTES = BLOCKS * STRIDE * 8 };
void **g_table;

int main(void)
{
    g_table = memset(aligned_alloc(4096, TABLE_BYTES), 0, TABLE_BYTES);
    for (size_t i = 0; i < BLOCKS; i++)
        g_table[i * STRIDE] = calloc(1, 96);
    printf("{\"blocks\": %d}\n", BLOCKS + 1);
    fflush(stdout);
    return pause();
}
