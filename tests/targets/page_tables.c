/* Memory whose page table entries are easy to misread. No block is lost. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "scenario.h"

#define RESERVATION (64 * KIB * MIB)

void *volatile *g_slots;

static void *map(size_t size, int advice)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        abort();
    madvise(start, size, advice);
    return start;
}

static void *fill_slots(void *unused)
{
    for (size_t at = 0; at < RESERVATION; at += 16 * MIB, usleep(1000))
        g_slots[at / sizeof(void *)] = malloc(100);
    idle();
    return unused;
}

/* A large mapping gains pages all the time, and each holds a block. */
static void growing(void)
{
    g_slots = map(RESERVATION, MADV_NOHUGEPAGE);
    start_thread(fill_slots, NULL, NULL);
}

/* A large mapping begins with pages that were only read. Its last, shared with a child, holds a
 * block. */
static void zeros_first(void)
{
    g_slots = map(RESERVATION, MADV_NOHUGEPAGE);
    count += g_slots[0] != g_slots[MIB];
    g_slots[RESERVATION / sizeof(void *) - 1] = malloc(100);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        idle();
    }
}

/* 32 MiB of huge pages that were only read, and 4 MiB that were written. */
static void huge_zeros(void)
{
    g_slots = map(36 * MIB, MADV_HUGEPAGE);
    memset((void *)g_slots, 1, 4 * MIB);
    for (size_t at = 4 * MIB; at < 36 * MIB; at += 4 * KIB)
        count += g_slots[at / sizeof(void *)] != NULL;
}

/* ZGC keeps the Java heap in shared memory of this name. */
static void like_zgc(void)
{
    int fd = (int)syscall(SYS_memfd_create, "java_heap", 0);
    if (ftruncate(fd, 128 * MIB) != 0)
        abort();
    g_slots =
        memset(mmap(NULL, 128 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), 0, 128 * MIB);
    g_slots[127 * MIB / sizeof(void *)] = malloc(100);
}

static pthread_barrier_t started;

static void *hold_block(void *unused)
{
    void *volatile held = malloc(100 * KIB);
    wipe(held, 100 * KIB);
    pthread_barrier_wait(&started);
    while (held)
        pause();
    return unused;
}

/* 50 threads with a block each. Their stacks have guards of ARGUMENT KiB. */
static void guarded(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setguardsize(&attributes, strtoul(argument, NULL, 10) * KIB);
    pthread_barrier_init(&started, NULL, 51);
    for (int i = 0; i < 50; i++)
        pthread_create(&thread, &attributes, hold_block, NULL);
    pthread_barrier_wait(&started);
}

static void *fill_arena(void *padding)
{
    *(void **)padding = malloc(20000);
    for (int i = 0; i < 8000; i++) {
        void *volatile *block = malloc(1000);
        *block = (void *)g_slots;
        g_slots = block;
    }
    return NULL;
}

/* g_slots holds 16 MB in two arenas. The first page of the thread's heap is in swap. */
static void cold_header(void)
{
    enum { PAGE_OUT = 21 };
    static void *padding[2];
    fill_arena(&padding[0]);
    pthread_join(start_thread(fill_arena, &padding[1], NULL), NULL);
    madvise((void *)((uintptr_t)padding[1] & -(64 * MIB)), 4 * KIB, PAGE_OUT);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"growing", growing},
                                                {"zeros-first", zeros_first},
                                                {"huge-zeros", huge_zeros},
                                                {"like-zgc", like_zgc},
                                                {"cold-header", cold_header},
                                                {"guarded", guarded},
                                                {0}};
    return run_scenario(scenarios, argc, argv);
}
