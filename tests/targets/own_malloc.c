/* An allocator that whymem does not know, as a library to preload. It never reuses memory. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { HEADER = 32 };

static size_t used;

__attribute__((noinline)) static void *take(size_t alignment, size_t size)
{
    static char *base;
    if (!base)
        base = mmap(NULL, (size_t)4 << 30, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    size_t extra = alignment > 16 ? alignment : 0, room = (HEADER + extra + size + 15) & -16;
    char *block = base + __atomic_fetch_add(&used, room, __ATOMIC_RELAXED) + HEADER;
    block += extra ? -(uintptr_t)block % alignment : 0;
    ((size_t *)block)[-1] = size;
#ifdef TAG /* for the top byte, which arm64 ignores */
    prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0);
    block += (uintptr_t)TAG << 56;
#endif
    return block;
}

void *malloc(size_t size)
{
    return take(16, size);
}

void *calloc(size_t count, size_t size)
{
    return take(16, count * size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return take(alignment, size);
}

int posix_memalign(void **out, size_t alignment, size_t size)
{
    *out = take(alignment, size);
    return 0;
}

size_t malloc_usable_size(void *block)
{
    return block ? ((size_t *)block)[-1] : 0;
}

void free(void *block)
{
    if (block)
        explicit_bzero(block, ((size_t *)block)[-1]);
}

void *realloc(void *block, size_t size)
{
    size_t old = block ? ((size_t *)block)[-1] : 0;
    void *moved = take(16, size);
    if (block)
        memcpy(moved, block, old < size ? old : size);
    free(block);
    return moved;
}
