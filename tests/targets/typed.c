/*
 * Each list or table of g_server holds 2 MiB in another way that C has. `cache`, a local of main,
 * holds 3 MiB. g_server.cookie is a `void *`, and g_server.small points at a block that is too
 * small for its type. Both fields of g_queues hold 2 MiB, and so does the static local `spares`.
 */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum { COUNT = 128, BYTES = 16384 };

struct link {
    struct link *next, *prev;
};

struct job {
    long id;
    char *input;
    struct link link;
};

struct request {
    TAILQ_ENTRY(request) entry;
    char *body;
};

typedef struct {
    int length;
    char *line;
} record;

struct node {
    struct node *left, *right;
    char *value;
};

struct packet {
    int count;
    char *parts[];
};

struct large {
    char *wrong_name;
    long padding[64];
};

struct server {
    struct link jobs;
    TAILQ_HEAD(, request) requests;
    record *records;
    struct node *tree;
    struct node *buckets[16];
    struct packet *packet;
    void *cookie;
    struct large *small;
} g_server;

struct queues {
    record *incoming;
    char name[512];
    record *outgoing;
} * g_queues;

struct cache {
    size_t count;
    record *entries;
};

static char *fill(size_t size)
{
    return memset(malloc(size), 1, size);
}

static struct node *make_tree(int count)
{
    struct node *node = count ? malloc(sizeof *node) : NULL;
    if (node)
        *node = (struct node){make_tree(count / 2), make_tree((count - 1) / 2), fill(BYTES)};
    return node;
}

static record *make_records(size_t count)
{
    record *records = calloc(count, sizeof *records);
    for (size_t i = 0; i < count; i++)
        records[i] = (record){BYTES, fill(BYTES)};
    return records;
}

static void *make_holder(void)
{
    char **holder = calloc(2, sizeof *holder);
    *holder = fill((size_t)COUNT * BYTES);
    return holder;
}

__attribute__((noinline)) static void fill_server(struct server *server)
{
    static record *volatile spares;
    spares = make_records(COUNT);
    server->jobs = (struct link){&server->jobs, &server->jobs};
    TAILQ_INIT(&server->requests);
    server->records = make_records(COUNT);
    server->tree = make_tree(COUNT);
    server->packet = malloc(sizeof *server->packet + COUNT * sizeof(char *));
    server->cookie = make_holder();
    server->small = make_holder();
    for (int i = 0; i < COUNT; i++) {
        struct job *job = malloc(sizeof *job);
        *job = (struct job){i, fill(BYTES), {&server->jobs, server->jobs.prev}};
        server->jobs.prev->next = &job->link;
        server->jobs.prev = &job->link;
        struct request *request = malloc(sizeof *request);
        request->body = fill(BYTES);
        TAILQ_INSERT_TAIL(&server->requests, request, entry);
        struct node *node = make_tree(1);
        node->left = server->buckets[i % 16];
        server->buckets[i % 16] = node;
        server->packet->parts[i] = fill(BYTES);
    }
}

int main(void)
{
    struct cache cache = {192, make_records(192)};
    fill_server(&g_server);
    g_queues = malloc(sizeof *g_queues);
    *g_queues = (struct queues){make_records(COUNT), "queues", make_records(COUNT)};
    printf("{\"records\": %zu}\n", (size_t)cache.entries);
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    free(cache.entries);
    return 0;
}
