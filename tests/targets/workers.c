/*
 * A master and its workers: workers COUNT [STEP...]. The steps say what they do with their memory.
 * It prints the workers' pids and the sizes as JSON. A line of input has the last worker add a
 * batch to `backlog`, or, if it says "lose", has it lose a batch.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "scenario.h"

enum { BLOCK = 1000, BATCH = 4096, TABLE_BATCHES = 4, LOST_BLOCK = 3000, LOST_BLOCKS = 1000 };
#define SHARED_BYTES (8 * MIB)

struct node {
    struct node *next;
    long uses;
    char text[];
};

struct node *table, *cache, *backlog;
struct {
    struct node *requests;
    long settings[700];
    struct node *images;
    long limits[700];
} server = {.settings = {1, 2, 3}, .limits = {4, 5}};

static char **steps;

static bool has_step(const char *name)
{
    for (char **step = steps; *step; step++)
        if (strcmp(*step, name) == 0)
            return true;
    return false;
}

NOINLINE static void fill(struct node **list, size_t size, int blocks)
{
    for (int i = 0; i < blocks; i++) {
        struct node *node = malloc(size);
        memset(node, 'x', size);
        node->next = *list;
        *list = node;
    }
}

NOINLINE static void lose(size_t size, int blocks)
{
    for (int i = 0; i < blocks; i++) {
        char *block = malloc(size);
        wipe(block, size);
    }
}

static void fill_memfd(const char *name)
{
    if (posix_fallocate(memfd_create(name, 0), 0, SHARED_BYTES) != 0)
        abort();
}

NOINLINE static void prepare_worker(bool is_last)
{
    for (struct node *node = table; node && has_step("touch"); node = node->next)
        node->uses++;
    for (struct node *node = server.requests; node; node = node->next)
        node->uses++;
    if (has_step("cache"))
        fill(&cache, BLOCK, BATCH / 2 * (is_last && has_step("outlier") ? 8 : 1));
    if (has_step("leak") || has_step("all-leak"))
        lose(LOST_BLOCK, LOST_BLOCKS);
    if (has_step("fields")) {
        fill(&server.requests, 200, is_last ? 40000 : 10000);
        fill(&server.images, 20000, is_last ? 150 : 300);
    }
    for (int i = 0; i < 3 && is_last && has_step("memfds"); i++)
        fill_memfd("frame");
    if (has_step("refuse") && is_last)
        prctl(PR_SET_DUMPABLE, 0);
}

NOINLINE static void work(bool is_last, int orders, int replies)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prepare_worker(is_last);
    for (char order = 0;;) {
        scrub();
        if (write(replies, "", 1) != 1)
            _exit(1);
        if (!is_last)
            idle();
        if (read(orders, &order, 1) != 1)
            _exit(0);
        if (order == 'l')
            lose(BLOCK, BATCH);
        else
            fill(&backlog, BLOCK, BATCH);
    }
}

int main(int argc, char **argv)
{
    int workers = argc > 1 ? atoi(argv[1]) : 0, orders[2], replies[2];
    steps = argv + (argc > 1);
    if (workers < 1 || pipe(orders) != 0 || pipe(replies) != 0)
        return 2;
    if (has_step("table"))
        fill(&table, BLOCK, TABLE_BATCHES * BATCH);
    if (has_step("touch-fields")) {
        fill(&server.requests, BLOCK, BATCH);
        fill(&server.images, 20000, 200);
    }
    if (has_step("memfds"))
        fill_memfd("atlas");
    if (has_step("early-leak"))
        lose(LOST_BLOCK, LOST_BLOCKS);
    char *shared = has_step("shared") ? mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE,
                                             MAP_SHARED | MAP_ANONYMOUS, -1, 0)
                                      : NULL;
    scrub();
    static pid_t pids[4096];
    char byte;
    for (int i = 0; i < workers; i++) {
        if (!(pids[i] = fork())) {
            if (shared)
                wipe(shared, SHARED_BYTES);
            work(i == workers - 1, orders[0], replies[1]);
        }
        if (pids[i] < 0 || read(replies[0], &byte, 1) != 1)
            return 1;
    }
    if (has_step("all-leak"))
        lose(LOST_BLOCK, LOST_BLOCKS);
    scrub();
    printf("{\"table_bytes\": %d, \"batch_bytes\": %d, \"lost_blocks\": %d, \"lost_bytes\": %d, "
           "\"shared_bytes\": %zu, \"workers\": [",
           TABLE_BATCHES * BATCH * BLOCK, BATCH * BLOCK, LOST_BLOCKS, LOST_BLOCKS * LOST_BLOCK,
           SHARED_BYTES);
    for (int i = 0; i < workers; i++)
        printf("%d%s", pids[i], i + 1 < workers ? ", " : "]}\n");
    for (char line[64]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);)
        if (write(orders[1], line, 1) == 1 && read(replies[0], &byte, 1) == 1)
            printf("grown %d\n", BATCH * BLOCK);
    return 0;
}
