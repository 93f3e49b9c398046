/*
 * Threads call the recorder's hooks, while the first starts, pauses and stops recordings.
 * `make test-races` runs it under ThreadSanitizer.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/races/unpatched.h"

enum { THREADS = 4, SLOTS = 4096, RECORDINGS = 12, STEPS_EACH = 20000, OPERATION_BITS = 6 };

static hook_function *hooked_malloc, *hooked_realloc, *hooked_free, *hooked_mmap, *hooked_munmap,
    *hooked_dlclose;
/* Any thread may free a block. All of these are relaxed, so that they order nothing. */
static uint64_t slots[SLOTS], steps;
static bool is_over;

/* Each PATH gives another stack. */
/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noipa)) static uint64_t allocate_below(unsigned path, uint64_t old)
{
    if (path <= 1)
        return old ? hooked_realloc(old, 100, 0, 0, 0, 0) : hooked_malloc(50, 0, 0, 0, 0, 0);
    return path % 2 ? allocate_below(path / 2, old) : allocate_below(path / 2, 0) + (old & 1);
}

static void *work(void *first_seed)
{
    for (unsigned seed = (unsigned)(uintptr_t)first_seed; !LOAD(is_over);) {
        unsigned choice = (unsigned)rand_r(&seed) % 4096, index = (unsigned)rand_r(&seed) % SLOTS;
        uint64_t old = __atomic_exchange_n(&slots[index], 0, __ATOMIC_RELAXED);
        uint64_t page = (index % 64 + UINT64_C(1)) << 16;
        if (choice == 0)
            hooked_dlclose(0, 0, 0, 0, 0, 0);
        else if (choice < 64)
            hooked_mmap(page, 3 << 16, PROT_READ, 0, 0, 0);
        else if (choice < 128)
            hooked_munmap(page, 1 << 16, 0, 0, 0, 0);
        if (choice % 2)
            hooked_free(old, 0, 0, 0, 0, 0);
        uint64_t block = allocate_below(choice >> OPERATION_BITS, choice % 2 ? 0 : old);
        __atomic_store_n(&slots[index], block, __ATOMIC_RELAXED);
        __atomic_add_fetch(&steps, 1, __ATOMIC_RELAXED);
    }
    return NULL;
}

static void request(enum recorder_state state, uint64_t sample_bytes, uint64_t step_count)
{
    unpatched_request(state, sample_bytes);
    for (uint64_t end = LOAD(steps) + step_count; LOAD(steps) < end;)
        sched_yield();
}

int main(void)
{
    unpatched_load();
    hooked_malloc = unpatched_hook("malloc");
    hooked_realloc = unpatched_hook("realloc");
    hooked_free = unpatched_hook("free");
    hooked_mmap = unpatched_hook("mmap");
    hooked_munmap = unpatched_hook("munmap");
    hooked_dlclose = unpatched_hook("dlclose");
    pthread_t threads[THREADS];
    uint64_t most = 0;
    for (uintptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < RECORDINGS; i++) {
        request(RECORDER_RECORDING, i % 3 == 2 ? 256 : 0, STEPS_EACH);
        uint64_t count = unpatched_count_blocks();
        most = count > most ? count : most;
        if (i % 2)
            request(RECORDER_PAUSED, 0, STEPS_EACH / 10);
        request(RECORDER_STOPPED, 0, i % 4 ? 0 : STEPS_EACH / 10);
    }
    STORE(is_over, true);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (most > SLOTS / 2)
        return 0;
    fprintf(stderr, "Only %lu blocks were recorded.\n", most);
    return 1;
}
