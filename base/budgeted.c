#include "base/budgeted.h"

#include <sys/mman.h>

#define LARGE_BYTES MIB

static const struct budgeted_source *large;

void budgeted_set_source(const struct budgeted_source *source)
{
    large = source;
}

void *budgeted_allocate_zeroed(size_t size)
{
    void *bytes = large && size >= LARGE_BYTES ? large->allocate(size) : NULL;
    return bytes ? bytes : xcalloc(size, 1);
}

void *budgeted_try_allocate(size_t size)
{
    return size >= LARGE_BYTES && budgeted_room() < UINT64_MAX ? large->allocate(size)
                                                               : calloc(size, 1);
}

uint64_t budgeted_room(void)
{
    return large ? large->room() : UINT64_MAX;
}

void budgeted_free(void *bytes, size_t size)
{
    if (!large || size < LARGE_BYTES || !large->release(bytes))
        free(bytes);
}

/* Gives up the old pages as it goes, so that a large array never takes twice its size. */
static void move_bytes(char *to, char *from, size_t size)
{
    const size_t step = 2 * MIB;
    for (size_t done = 0, length; done < size; done += length) {
        length = MIN(size - done, step - (uintptr_t)(from + done) % step);
        memcpy(to + done, from + done, length);
        if (length == step)
            madvise(from + done, step, MADV_DONTNEED);
    }
}

void *budgeted_resize(void *bytes, size_t old_size, size_t size)
{
    if (MAX(old_size, size) < LARGE_BYTES)
        return xrealloc(bytes, size);
    void *moved = budgeted_allocate_zeroed(size);
    if (bytes)
        move_bytes(moved, bytes, MIN(old_size, size));
    budgeted_free(bytes, old_size);
    return moved;
}

// NOLINTNEXTLINE(misc-no-recursion): each level halves the list
void budgeted_sort(void *items, size_t count, size_t size,
                   int (*compare)(const void *, const void *))
{
    /* Most lists are made in order. */
    size_t sorted = 1;
    while (sorted < count &&
           compare((char *)items + (sorted - 1) * size, (char *)items + sorted * size) <= 0)
        sorted++;
    if (sorted >= count)
        return;
    if (count * size < LARGE_BYTES) {
        qsort(items, count, size, compare);
        return;
    }
    size_t half = count / 2 * size;
    char *out = items, *right = out + half, *end = out + count * size;
    budgeted_sort(out, count / 2, size, compare);
    budgeted_sort(right, count - count / 2, size, compare);
    if (compare(right - size, right) <= 0)
        return;
    char *copy = memcpy(budgeted_allocate_zeroed(half), out, half);
    for (char *left = copy; left < copy + half; out += size) {
        char **next = right < end && compare(right, left) < 0 ? &right : &left;
        memcpy(out, *next, size);
        *next += size;
    }
    budgeted_free(copy, half);
}
