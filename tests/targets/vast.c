/*
 * Processes that are large in one way each, by ARGUMENT. g_kept holds the "kept" blocks, and the
 * "lost" ones have no pointer. The count is the longest that it has stood still, in microseconds.
 */
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <sys/mman.h>
#include <time.h>

#include "scenario.h"

struct node {
    struct node *left, *right;
};

struct node *g_kept;
void **g_mappings;

static long read_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void *watch_clock(void *unused)
{
    for (long last = read_microseconds(), now;; last = now) {
        usleep(1000);
        now = read_microseconds();
        if (now - last > count)
            count = now - last;
    }
    return unused;
}

static size_t size_wanted(void)
{
    return strtoul(argument, NULL, 10);
}

NOINLINE static struct node *make(size_t bytes, struct node *left, struct node *right)
{
    struct node *node = memset(malloc(bytes), 0xa5, bytes);
    *node = (struct node){left, right};
    return node;
}

static void finish(size_t kept)
{
    size_t lost = kept / 100;
    for (size_t i = 0; i < lost; i++)
        make(sizeof(struct node), NULL, NULL);
    fact("kept", kept);
    fact("lost", lost);
    start_thread(watch_clock, NULL, NULL);
}

static struct node *grow(size_t nodes)
{
    if (!nodes)
        return NULL;
    struct node *left = grow(nodes / 2), *right = grow(nodes - 1 - nodes / 2);
    return make(sizeof(struct node), left, right);
}

static void tree(void)
{
    g_kept = grow(size_wanted());
    finish(size_wanted());
}

static void chain(size_t length, size_t bytes)
{
    for (size_t i = 0; i < length; i++)
        g_kept = make(bytes, g_kept, NULL);
    finish(length);
}

static void list(void)
{
    chain(size_wanted(), sizeof(struct node));
}

/* ARGUMENT MiB. */
static void bulk(void)
{
    chain(size_wanted() * MIB / (16 * KIB), 16 * KIB);
}

/* A list in which each step leads anywhere in the heap. */
static void shuffled(void)
{
    size_t length = size_wanted();
    struct node **nodes = mmap(NULL, length * sizeof(void *), PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < length; i++) {
        size_t other = (size_t)random() % (i + 1);
        nodes[i] = nodes[other];
        nodes[other] = make(sizeof(struct node), NULL, NULL);
    }
    for (size_t i = 0; i < length; i++) {
        nodes[i]->left = g_kept;
        g_kept = nodes[i];
    }
    munmap(nodes, length * sizeof(void *));
    finish(length);
}

static pthread_barrier_t started;

static void *hold_block(void *unused)
{
    struct node *volatile held = make(100, NULL, NULL);
    pthread_barrier_wait(&started);
    while (held)
        pause();
    return unused;
}

static void threads(void)
{
    pthread_barrier_init(&started, NULL, size_wanted() + 1);
    for (size_t i = 0; i < size_wanted(); i++)
        start_thread(hold_block, NULL, "holder");
    pthread_barrier_wait(&started);
    chain(size_wanted(), sizeof(struct node));
}

/* Each holds a block and the one before it. Their permissions alternate, so none merge. */
static void mappings(void)
{
    for (size_t i = 0; i < size_wanted(); i++) {
        void **mapping =
            mmap(NULL, 8 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mapping[0] = g_mappings;
        mapping[1] = make(100, NULL, NULL);
        if (i % 2)
            mprotect(mapping, 8 * KIB, PROT_READ);
        g_mappings = mapping;
    }
    chain(size_wanted(), sizeof(struct node));
}

/* As a search engine maps its index. The files go to the working directory. */
static void files(void)
{
    for (size_t i = 0; i < size_wanted(); i++) {
        char name[32];
        snprintf(name, sizeof name, "%zu", i);
        int fd = open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (write(fd, name, sizeof name) != sizeof name ||
            *(char *)mmap(NULL, sizeof name, PROT_READ, i % 2 ? MAP_SHARED : MAP_PRIVATE, fd, 0) !=
                *name)
            abort();
        close(fd);
    }
    chain(size_wanted(), sizeof(struct node));
}

/* Blocks with a mapping each, which holes keep from merging. */
static void chunks(void)
{
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    mallopt(M_MMAP_MAX, INT_MAX);
    struct node *holes = NULL;
    for (size_t i = 0; i < 2 * size_wanted(); i++) {
        struct node *node = malloc(256 * KIB), **head = i % 2 ? &holes : &g_kept;
        node->left = *head;
        *head = node;
    }
    for (struct node *next; holes; holes = next) {
        next = holes->left;
        free(holes);
    }
    finish(size_wanted());
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"tree", tree},         {"list", list},       {"bulk", bulk},
        {"shuffled", shuffled}, {"threads", threads}, {"mappings", mappings},
        {"files", files},       {"chunks", chunks},   {0}};
    return run_scenario(scenarios, argc, argv);
}
