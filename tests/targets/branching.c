/* Each batch allocates 50,000 blocks of 64 bytes, each at the end of 24 calls that no other has. */
#include <stdint.h>
#include <stdlib.h>

#include "driver.h"

enum { STACKS = 50000, DEPTH = 24, BLOCK_BYTES = 64 };

typedef void step(uint64_t route, int depth);
static step *const steps[4];
void **g_blocks;

/* Two bits of the route choose each call. */
#define STEP(name)                                                     \
    __attribute__((noipa)) static void name(uint64_t route, int depth) \
    {                                                                  \
        if (depth < DEPTH) {                                           \
            steps[route % 4](route / 4, depth + 1);                    \
            __asm__ volatile("");                                      \
            return;                                                    \
        }                                                              \
        void **block = malloc(BLOCK_BYTES);                            \
        *block = g_blocks;                                             \
        g_blocks = block;                                              \
    }

STEP(parse)
STEP(plan)
STEP(execute)
STEP(render)

static step *const steps[4] = {parse, plan, execute, render};

static size_t grow(void)
{
    /* An odd factor keeps the routes apart within their first 8 steps. */
    for (uint64_t i = 0; i < STACKS; i++)
        parse(i * UINT64_C(0x9e3779b97f4a7c15), 1);
    return (size_t)STACKS * BLOCK_BYTES;
}

int main(void)
{
    return serve(grow);
}
