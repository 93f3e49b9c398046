/* Any bytes as a core, a saved snapshot, or a compressed one. */
#include <sys/mman.h>

#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

/* Most of a core is pages that do not matter, and bytes that move spoil every offset after them. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    enum { WINDOW = 64, HEADERS = 8192 };
    int choice = rand_r(&seed) % 8;
    if (size <= HEADERS || choice == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    size_t at = (size_t)rand_r(&seed) % ((choice < 6 ? HEADERS : size) - WINDOW);
    LLVMFuzzerMutate(choice == 1 ? data + size - WINDOW - at : data + at, WINDOW, WINDOW);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("core", 0);
    AUTO_FREE char *path = format_text("/proc/self/fd/%d", fd);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    struct snapshot *snapshot = fuzz_open(path);
    if (snapshot)
        fuzz_examine(snapshot);
    return 0;
}
