/* Who holds what. Each scenario says its right answer. */
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "scenario.h"

struct node {
    struct node *next;
    void *payload;
};

static void *filled(size_t size)
{
    return memset(malloc(size), 0xa5, size);
}

NOINLINE static struct node *make_list(size_t length, size_t size)
{
    struct node *head = NULL;
    while (length--) {
        struct node *node = filled(size);
        *node = (struct node){head, NULL};
        head = node;
    }
    return head;
}

struct node *g_list, *a_far, *z_near;
char *g_interior, *g_junk, *g_message;
__thread struct node *t_cache;
static pthread_barrier_t built;

static void *hold_in_thread(void *unused)
{
    t_cache = make_list(100, 1000);
    struct node *volatile local = make_list(200, 1000);
    struct node *volatile stale = g_list->next;
    scrub();
    pthread_barrier_wait(&built);
    idle();
    return local ? stale : unused;
}

/*
 * g_list holds its 40,000 nodes, though stacks and a deep pointer of g_junk's reach them too.
 * z_near is nearer than a_far to the 1 MiB block. Only a weak pointer holds the 2 MiB one. Three
 * threads hold 100 blocks each in t_cache, and 200 each on their stacks. Nothing is lost.
 */
static void ranks(void)
{
    g_list = make_list(40000, 200);
    g_junk = (char *)g_list->next->next + 128;
    a_far = make_list(2, 24);
    z_near = make_list(1, 24);
    a_far->next->payload = z_near->payload = filled(MIB);
    g_interior = (char *)filled(2 * MIB) + 4096;
    g_message = strdup("the password is swordfish");
    void *freed = filled(3000);
    g_list->payload = filled(24);
    fact("freed", (uintptr_t)freed);
    fact("message", (uintptr_t)g_message);
    fact("shared", (uintptr_t)z_near->payload);
    struct node *last = g_list;
    while (last->next)
        last = last->next;
    fact("last", (uintptr_t)last);
    pthread_barrier_init(&built, NULL, 4);
    start_thread(hold_in_thread, NULL, "worker-1");
    start_thread(hold_in_thread, NULL, "worker-2");
    start_thread(hold_in_thread, NULL, "worker-30");
    pthread_barrier_wait(&built);
    free(freed);
}

void *g_table[1 << 18];

/* The table is one owner, stripped or not, with every slot filled or one in ARGUMENT. */
static void table(void)
{
    size_t used = 0, spacing = strtoul(argument, NULL, 10);
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof g_table / sizeof *g_table; i++) {
        if (rand_r(&seed) % spacing == 0) {
            g_table[i] = filled(200);
            used++;
        }
    }
    fact("blocks", used);
}

void *g_reserve;

/* 16 MiB is lost. The untouched 1 GiB explains nothing. */
static void untouched(void)
{
    g_reserve = calloc(1, 1024 * MIB);
    for (int i = 0; i < 4096; i++)
        g_table[0] = filled(4096);
    g_table[0] = NULL;
}

char *g_first_pool, *g_second_pool;

static char *map(size_t size)
{
    return memset(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
                  size);
}

/* Two globals hold a mapping each, which the kernel merges. The first holds a list as well. */
static void pools(void)
{
    g_first_pool = map(9 * MIB + 4096);
    g_second_pool = map(5 * MIB + 4096);
    ((void **)g_first_pool)[1000] = make_list(500, 100);
}

char g_static_buffer[32 << 20];

static void static_data(void)
{
    memset(g_static_buffer, 1, 24 * MIB);
}

/* A ring of 3, with a list of 5 hanging off it at lower addresses; and a chain of 4. */
static void rings(void)
{
    struct node *hanging = make_list(5, 40), *ring = make_list(3, 56);
    ring->next->next->next = ring;
    ring->next->payload = hanging;
    g_table[0] = make_list(4, 72);
    g_table[0] = NULL;
}

#ifdef LARGE_DATA
char g_initialized[8 << 20] = {1};
__thread char t_buffer[4 << 20];
#else
char g_initialized[1], t_buffer[1];
#endif

static void written_data(void)
{
    memset(g_initialized, 1, sizeof g_initialized);
    memset(t_buffer, 1, sizeof t_buffer);
}

/* A list of 1,000 is lost. g_message is a reused chunk, with malloc's old link to the list's end.
 */
static void stale_link(void)
{
    void *first = filled(3000);
    g_table[0] = make_list(1000, 1000);
    void *second = filled(3000);
    g_junk = filled(24);
    free(first);
    free(second);
    g_message = malloc(3000);
    g_table[0] = NULL;
}

struct hooked {
    char data[32];
    void *hook;
};

/* 500 blocks hang on the hooks at their ends, from a table and from each other; one by its end. */
static void hooks(void)
{
    void **buckets = g_table[0] = calloc(100, sizeof *buckets);
    for (int i = 0; i < 500; i++) {
        struct hooked *item = filled(sizeof *item);
        item->hook = buckets[i % 100];
        buckets[i % 100] = &item->hook;
    }
    g_interior = (char *)filled(1000) + 1000;
}

static void let_go(int signal_number)
{
    z_near = NULL;
    count = signal_number;
}

/* Both globals reach a list of 8,000. It is z_near's until SIGUSR1 leaves it to a_far. */
static void owner_change(void)
{
    a_far = make_list(2, 24);
    z_near = a_far->next->payload = make_list(8000, 1000);
    signal(SIGUSR1, let_go);
}

static void *fork_main(void *unused)
{
    struct node *volatile local = make_list(300, 1000);
    pthread_barrier_wait(&built);
    idle();
    return local ? NULL : unused;
}

/* It is the child that answers. A thread of the parent's holds 300 blocks, which is no leak. */
static void forked(void)
{
    pthread_barrier_init(&built, NULL, 2);
    start_thread(fork_main, NULL, NULL);
    pthread_barrier_wait(&built);
    if (fork() != 0)
        idle();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"ranks", ranks},
                                                {"table", table},
                                                {"untouched", untouched},
                                                {"pools", pools},
                                                {"static-data", static_data},
                                                {"rings", rings},
                                                {"written-data", written_data},
                                                {"stale-link", stale_link},
                                                {"hooks", hooks},
                                                {"handover", owner_change},
                                                {"forked", forked},
                                                {0}};
    return run_scenario(scenarios, argc, argv);
}
