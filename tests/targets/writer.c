/* writer MIB RATE [HABIT]: holds so many MiB, and writes to random pages RATE times a second, or as
 * fast as it can if that is 0. It answers each line with the longest time, in microseconds, for
 * which it has not run since the last one. The habits are "userfaultfd", "direct" and "mapping". */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, BATCH = 20 };

char *g_table;
static uint64_t pages, rate;
static int maps_often;
static _Atomic uint64_t longest;

static uint64_t microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

static void *write_on(void *unused)
{
    for (uint64_t start = microseconds(), last = start, state = 1, count = 0;; count += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            g_table[(state >> 24) % pages * PAGE]++;
        }
        if (maps_often)
            munmap(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
        uint64_t now = microseconds(), due = rate ? start + count * 1000000 / rate : 0;
        longest = now - last > longest ? now - last : longest;
        last = now;
        if (due > now)
            usleep(due - now);
    }
    return unused;
}

int main(int argc, char **argv)
{
    const char *habit = argc > 3 ? argv[3] : "";
    pages = strtoull(argv[1], NULL, 10) * 256;
    rate = strtoull(argv[2], NULL, 10);
    g_table = memset(malloc(pages * PAGE), 1, pages * PAGE);
    maps_often = strcmp(habit, "mapping") == 0;
    if (strcmp(habit, "userfaultfd") == 0 && syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY) < 0)
        return 1;
    if (strcmp(habit, "direct") == 0 && open(argv[0], O_RDONLY | O_DIRECT) < 0)
        return 1;
    pthread_t thread;
    pthread_create(&thread, NULL, write_on, NULL);
    puts("ready");
    for (char line[16]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);)
        printf("%lu\n", atomic_exchange(&longest, 0));
    return 0;
}
