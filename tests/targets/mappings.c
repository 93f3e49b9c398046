/* Resident memory that is not malloc's. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "scenario.h"

static pthread_barrier_t touched;

NOINLINE static void touch_stack(void)
{
    char frame[64 << 10];
    wipe(frame, sizeof frame);
}

static void *watchdog_main(void *unused)
{
    touch_stack();
    pthread_barrier_wait(&touched);
    idle();
    return unused;
}

/* 600 threads of one name pattern. They have no guards, so the kernel merges their stacks. */
static void threads(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 * KIB);
    pthread_attr_setguardsize(&attributes, 0);
    pthread_barrier_init(&touched, NULL, 601);
    for (int i = 0; i < 600; i++) {
        pthread_t thread;
        char name[32];
        snprintf(name, sizeof name, "watchdog-%d", i);
        pthread_create(&thread, &attributes, watchdog_main, NULL);
        pthread_setname_np(thread, name);
    }
    pthread_barrier_wait(&touched);
}

static void *brief_main(void *unused)
{
    count++;
    return unused;
}

/* 300 threads that have exited, and that nobody joins. */
static void unjoined(void)
{
    for (int i = 0; i < 300; i++)
        start_thread(brief_main, NULL, NULL);
    while (count < 300)
        usleep(1000);
    usleep(50000);
}

static void *map(size_t size, int flags, int fd)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (start == MAP_FAILED)
        abort();
    return start;
}

static int has_random_names;

/* 40 files of 1 MiB in the directory ARGUMENT, mapped and deleted; and 8 MiB of shared memory. */
static void segments(void)
{
    for (int i = 0; i < 40; i++) {
        char path[4096];
        snprintf(path, sizeof path, has_random_names ? "%s/XXXXXX" : "%s/segment-%08d.log",
                 argument, i * 977);
        int fd = has_random_names ? mkstemp(path) : open(path, O_RDWR | O_CREAT, 0600);
        if (ftruncate(fd, MIB) != 0)
            abort();
        memset(map(MIB, MAP_SHARED, fd), 1, MIB);
        close(fd);
        unlink(path);
    }
    memset(map(8 * MIB, MAP_SHARED | MAP_ANONYMOUS, -1), 1, 8 * MIB);
}

static void temporary_files(void)
{
    has_random_names = 1;
    segments();
}

/* 66,000 touched pages with untouched ones between, each a segment of a saved snapshot. */
static void scattered(void)
{
    char *start = map(8 * KIB * 66000, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    madvise(start, 8 * KIB * 66000, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < 66000; i++)
        *(size_t *)(start + i * 8 * KIB) = i + 1;
    fact("last", (uintptr_t)(start + 8 * KIB * 65999));
}

/* 1 TiB reserved with three pages used, 64 MiB that was only read, and 16 MiB in huge pages. */
static void sparse(void)
{
    char *reserved = map(MIB * MIB, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    madvise(reserved, MIB * MIB, MADV_NOHUGEPAGE);
    reserved[0] = reserved[MIB * MIB / 2] = reserved[MIB * MIB - 1] = 1;
    volatile char *zeros = map(64 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    for (size_t i = 0; i < 64 * MIB; i += 4096)
        count += zeros[i];
    char *huge = map(16 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    madvise(huge, 16 * MIB, MADV_HUGEPAGE);
    memset(huge, 1, 16 * MIB);
}

/* Every other page has only been read, and a child shares the rest. */
static void forked_with_zeros(void)
{
    volatile char *mixed = map(8 * MIB, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    madvise((void *)mixed, 8 * MIB, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < 8 * MIB; i += 8 * KIB)
        mixed[i] = (char)(mixed[i + 4 * KIB] + 1);
    memset((void *)mixed, 0, 64 * KIB);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        idle();
    }
}

void *volatile *g_holder;

static void *write_forever(void *unused)
{
    for (;; usleep(200))
        g_holder[1] = unused;
    return unused;
}

/*
 * 16 MiB of hugetlb memory, half of it used, holds a block. ARGUMENT is "private", "shared" or
 * "written": private, with no pages set aside for it, and written to all the time.
 */
static void hugetlb(void)
{
    int kind = strcmp(argument, "shared") == 0    ? MAP_SHARED
               : strcmp(argument, "private") == 0 ? MAP_PRIVATE
                                                  : MAP_PRIVATE | MAP_NORESERVE;
    g_holder = memset(map(16 * MIB, kind | MAP_ANONYMOUS | MAP_HUGETLB, -1), 0, 8 * MIB);
    g_holder[3 * MIB / sizeof(void *)] = calloc(1, 5000);
    if (kind & MAP_NORESERVE)
        start_thread(write_forever, NULL, NULL);
}

/* Only shared memory holds a block. */
static void shared_holder(void)
{
    g_holder = map(MIB, MAP_SHARED | MAP_ANONYMOUS, -1);
    g_holder[MIB / 2 / sizeof(void *)] = calloc(1, 5000);
}

/* A reservation begins with what looks like the header of a 1 GiB chunk. The only real mapped chunk
 * has a guard page in its middle. */
static void false_header(void)
{
    size_t page = (size_t)getpagesize(),
           *words = map(KIB * MIB, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    words[1] = KIB * MIB | 2;
    mprotect((char *)words + page, KIB * MIB - page, PROT_NONE);
    g_holder = malloc(4 * MIB);
    mprotect((void *)(((uintptr_t)g_holder + 2 * MIB) & -page), page, PROT_NONE);
}

/* Loses a block that spans several multiples of 1 GiB. */
static void lost_vast(void)
{
    g_holder = malloc(2 * KIB * MIB);
    wipe((void *)g_holder, MIB);
    g_holder = NULL;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"threads", threads},
                                                {"unjoined", unjoined},
                                                {"segments", segments},
                                                {"sparse", sparse},
                                                {"forked-with-zeros", forked_with_zeros},
                                                {"hugetlb", hugetlb},
                                                {"shared-holder", shared_holder},
                                                {"temporary-files", temporary_files},
                                                {"scattered", scattered},
                                                {"false-header", false_header},
                                                {"lost-vast", lost_vast},
                                                {0}};
    return run_scenario(scenarios, argc, argv);
}
