/*
 * Each batch holds 3 MiB from a function, in a source file and for a global whose names the test
 * overwrites in the binary; it is allocated by a thread named argv[1]. It also loses 1 MiB. Every
 * block is filled with argv[2].
 */
#include <pthread.h>
#include <stdlib.h>

#include "driver.h"

enum { BLOCK_BYTES = 4096, HELD = 768, LOST = 256 };

struct block {
    struct block *next;
    char text[BLOCK_BYTES - sizeof(struct block *)];
};

struct block *global_PLACEHOLDER_OF_A_NAME;
static char **arguments;

static inline __attribute__((always_inline)) struct block *make_block(void)
{
    struct block *block = calloc(1, sizeof *block);
    for (size_t at = 0; at + 64 < sizeof block->text; at += 32)
        strncpy(block->text + at, arguments[2], 32);
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}

#line 1 "file_PLACEHOLDER_OF_A_NAME"
__attribute__((noipa)) void function_PLACEHOLDER_OF_A_NAME(void)
{
    struct block *block = make_block();
    block->next = global_PLACEHOLDER_OF_A_NAME;
    global_PLACEHOLDER_OF_A_NAME = block;
}

__attribute__((noipa)) void lose_block(void)
{
    make_block();
}

static size_t grow(void)
{
    for (int i = 0; i < LOST; i++)
        lose_block();
    for (int i = 0; i < HELD; i++)
        function_PLACEHOLDER_OF_A_NAME();
    return (size_t)(HELD + LOST) * BLOCK_BYTES;
}

static void *run(void *unused)
{
    prctl(PR_SET_NAME, arguments[1]);
    serve(grow);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    arguments = argv;
    if (argc != 3 || pthread_create(&thread, NULL, run, NULL) != 0)
        return 1;
    return pthread_join(thread, NULL);
}
