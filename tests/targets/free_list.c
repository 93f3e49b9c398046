/* As in CPython, a global keeps a stale pointer to an object in the interpreter's own heap. */
#include <sys/mman.h>

#include "scenario.h"

enum { POOL = 16384, ITEM_BYTES = 8 << 20 };

struct pool {
    long header[4];
    unsigned arena, size_class, next_offset, last_offset;
};

struct list {
    long references, length;
    char *items;
};

struct {
    int count;
    struct list *lists[4];
} g_free;

void Py_Initialize(void)
{
}

NOINLINE static void fill(void)
{
    char *heap = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (char *at = heap + (-(size_t)heap & (POOL - 1)); at < heap + MIB; at += POOL) {
        *(struct pool *)at =
            (struct pool){.size_class = 1, .next_offset = 80, .last_offset = POOL - 32};
        g_free.lists[0] = g_free.lists[0] ? g_free.lists[0] : (struct list *)(at + POOL + 48);
    }
    *g_free.lists[0] = (struct list){1, ITEM_BYTES, memset(malloc(ITEM_BYTES), 1, ITEM_BYTES)};
}

int main(void)
{
    fill();
    scrub();
    printf("{\"bytes\": %d}\n", ITEM_BYTES);
    fflush(stdout);
    idle();
}
