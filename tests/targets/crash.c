/* Crashes when it gets a line, in the way that the line names. */
#include <malloc.h>
#include <sys/mman.h>

#include "scenario.h"

char *g_block, *g_neighbour;
static volatile int forever = 1;

NOINLINE static void store(char *where)
{
    *(volatile char *)where = 1;
}

NOINLINE static void recurse(void)
{
    char frame[1000];
    wipe(frame, sizeof frame);
    if (forever)
        recurse();
    wipe(frame, 1);
}

NOINLINE static void *fail(void *line)
{
    if (strcmp(line, "null\n") == 0) {
        store((char *)24);
    } else if (strcmp(line, "overrun\n") == 0) {
        /* The second lies right below the first, which leaves a hole when it is freed. */
        g_neighbour = malloc(MIB);
        g_block = malloc(MIB);
        free(g_neighbour);
        store(g_block + malloc_usable_size(g_block) + 8);
    } else if (strcmp(line, "unmapped\n") == 0) {
        g_block = malloc(MIB);
        g_neighbour = malloc(MIB);
        free(g_block);
        store(g_block);
    } else if (strcmp(line, "runaway\n") == 0) {
        for (char *at = g_block = malloc(100); forever; at++)
            store(at);
    } else if (strcmp(line, "freed\n") == 0) {
        g_block = malloc(4000);
        g_neighbour = malloc(4000);
        free(g_block);
        ((void (*)(void))(g_block + 64))();
    } else if (strcmp(line, "overflow\n") == 0) {
        g_block = malloc(200);
        g_neighbour = malloc(2000);
        wipe(g_block, 208);
        free(g_neighbour);
    } else {
        recurse();
    }
    return line;
}

int main(void)
{
    char line[64];
    puts("ready");
    fflush(stdout);
    if (fgets(line, sizeof line, stdin))
        pthread_join(start_thread(fail, line, NULL), NULL);
    return 0;
}
