/*
 * What the soak's faults happen to. It holds ARGUMENT blocks, counts each SIGRTMIN, and aborts on a
 * wrong result. An empty line is answered once its working thread has gone on. After "m" the first
 * thread calls exec, and after "t" another does. "a" adds 900,000 of the smallest blocks.
 */
#include <poll.h>
#include <signal.h>

#include "scenario.h"

enum { BLOCK_BYTES = 200, SLOTS = 64 };
void **g_kept;
static _Atomic long rounds;
static char **arguments;

static void on_signal(int number)
{
    (void)number;
    count++;
}

static void *work(void *unused)
{
    unsigned char *slots[SLOTS] = {0};
    for (unsigned seed = 1;; rounds++) {
        unsigned index = rand_r(&seed) % SLOTS;
        if (slots[index] && slots[index][index] != index)
            abort();
        free(slots[index]);
        slots[index] = memset(malloc(SLOTS + rand_r(&seed) % 3000), (int)index, SLOTS);
        double sum = 0;
        __asm__ volatile("" : "+x"(sum));
        for (int i = 1; i <= 100000; i++)
            sum += i;
        if (sum != 5000050000.0)
            abort();
        usleep(200);
    }
    return unused;
}

static void *wait_briefly(void *unused)
{
    for (;;)
        poll(NULL, 0, 20);
    return unused;
}

static void *start_again(void *unused)
{
    execv(arguments[0], arguments);
    abort();
    return unused;
}

NOINLINE static void keep(long blocks, size_t size)
{
    while (blocks-- > 0) {
        void **block = memset(malloc(size), 0xa5, size);
        *block = g_kept;
        g_kept = block;
    }
}

int main(int argc, char **argv)
{
    arguments = argv;
    signal(SIGRTMIN, on_signal);
    keep(strtol(argv[argc - 1], NULL, 10), BLOCK_BYTES);
    start_thread(work, NULL, NULL);
    for (int i = 0; i < 3; i++)
        start_thread(wait_briefly, NULL, NULL);
    dprintf(STDOUT_FILENO, "{\"blocks\": %s}\n", argv[argc - 1]);
    for (char byte; read(STDIN_FILENO, &byte, 1) > 0;) {
        if (byte == 'm')
            start_again(NULL);
        if (byte == 't')
            pthread_join(start_thread(start_again, NULL, NULL), NULL);
        if (byte == 'a')
            keep(900000, sizeof(void *));
        if (byte != '\n')
            continue;
        for (long enough = rounds + 2; rounds < enough;)
            usleep(100);
        dprintf(STDOUT_FILENO, "alive %ld\n", count);
    }
    return 0;
}
