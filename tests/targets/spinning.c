/*
 * Every thread, the first too, spins in malloc, floating point and dlopen, and aborts on a wrong
 * result. SIGUSR1 makes each do one more round; the last then prints "alive".
 */
#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>

#include "scenario.h"

enum { THREADS = 3, SLOTS = 64 };
static _Atomic long asked, answers;

static void on_signal(int number)
{
    (void)number;
    asked++;
}

NOINLINE static void compute(void)
{
    double sum = 0;
    long double wide = 0;
    __asm__ volatile("" : "+x"(sum));
    errno = EDOM;
    for (int i = 1; i <= 4000; i++) {
        sum += i;
        wide += i;
    }
    __asm__ volatile("" ::: "memory");
    if (sum != 8002000.0 || wide != sum || errno != EDOM)
        abort();
}

static void churn(unsigned char **slots, unsigned *seed)
{
    for (int i = 0; i < 200; i++) {
        unsigned index = rand_r(seed) % SLOTS;
        if (slots[index] && slots[index][index] != index)
            abort();
        free(slots[index]);
        slots[index] = memset(malloc(SLOTS + rand_r(seed) % 3000), (int)index, SLOTS);
    }
}

static void *spin(void *library)
{
    unsigned char *slots[SLOTS] = {0};
    unsigned seed = 1;
    for (long seen = 0, round = 0;; round++) {
        long now = asked;
        churn(slots, &seed);
        compute();
        void *handle = dlopen(library, RTLD_NOW);
        if (!handle || dlclose(handle) != 0)
            abort();
        if (round % 2000 == 1999) {
            pid_t child = fork();
            if (child == 0) {
                churn(slots, &seed);
                _exit(0);
            }
            int status;
            if (waitpid(child, &status, 0) != child || status != 0)
                abort();
        }
        if (now > seen && (seen = now) && ++answers % THREADS == 0)
            dprintf(STDOUT_FILENO, "alive\n");
    }
}

int main(int argc, char **argv)
{
    signal(SIGUSR1, on_signal);
    for (int i = 1; i < THREADS; i++)
        start_thread(spin, argv[argc - 1], NULL);
    dprintf(STDOUT_FILENO, "ready\n");
    spin(argv[argc - 1]);
}
