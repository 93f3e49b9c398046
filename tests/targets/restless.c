/* Processes that do not keep still, or are hard to stop. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "scenario.h"

void *g_ballast;

/* ARGUMENT MiB, to make the copy last. */
static void ballast(void)
{
    size_t size = strtoul(argument, NULL, 10) * MIB + 1;
    g_ballast = memset(malloc(size), 1, size);
}

static void *brief(void *unused)
{
    count++;
    return unused;
}

static void *spawn_forever(void *unused)
{
    for (;;)
        pthread_join(start_thread(brief, NULL, NULL), NULL);
    return unused;
}

static void spawning(void)
{
    for (int i = 0; i < 4; i++)
        start_thread(spawn_forever, NULL, NULL);
}

void *volatile g_slots[4][2000];

static void *allocate_forever(void *row)
{
    void *volatile *slots = g_slots[(size_t)row];
    for (unsigned seed = (size_t)row;; count++) {
        void *volatile *slot = &slots[rand_r(&seed) % 2000];
        free(*slot);
        *slot = malloc(rand_r(&seed) % 50 ? rand_r(&seed) % 300 : rand_r(&seed) % 20000);
    }
    return NULL;
}

/* Every thread is inside malloc or free most of the time. Nothing is lost. */
static void allocating(void)
{
    for (size_t i = 0; i < 4; i++)
        start_thread(allocate_forever, (void *)i, NULL);
}

static void on_signal(int number)
{
    (void)number;
    count++;
}

static void *idle_main(void *unused)
{
    idle();
    return unused;
}

/* Counts each SIGRTMIN. */
static void signals(void)
{
    ballast();
    signal(SIGRTMIN, on_signal);
    for (int i = 0; i < 8; i++)
        start_thread(idle_main, NULL, NULL);
}

static void *answer_main(void *first)
{
    pthread_join(*(pthread_t *)first, NULL);
    answer();
    return NULL;
}

/* The first thread is a zombie, whose /proc directory shows no memory. */
static void headless(void)
{
    static pthread_t first;
    first = pthread_self();
    ballast();
    start_thread(answer_main, &first, "survivor");
    pthread_exit(NULL);
}

static void *vfork_main(void *unused)
{
    if (vfork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        count++;
        idle();
    }
    return unused;
}

/* A thread in uninterruptible sleep, as one is while its vfork child lives. */
static void stuck(void)
{
    start_thread(vfork_main, NULL, "stuck");
    while (!count)
        usleep(1000);
}

/* A child that shares the ballast with it, as the workers of a server do. */
static void forked(void)
{
    ballast();
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        idle();
    }
}

static void *exec_main(void *unused)
{
    usleep(3000);
    execl("/proc/self/exe", "restless", "exec-again", NULL);
    return unused;
}

/* One thread of many calls exec, over and over. */
static void exec_again(void)
{
    for (int i = 0; i < 8; i++)
        start_thread(idle_main, NULL, NULL);
    start_thread(exec_main, NULL, NULL);
    idle();
}

static void exec_forever(void)
{
    puts("{}");
    fflush(stdout);
    exec_again();
}

void **g_unforked;

/* A block that only memory with MADV_DONTFORK holds, as V8's heap has. */
static void unforked(void)
{
    g_unforked = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(g_unforked, MIB, MADV_DONTFORK);
    *g_unforked = calloc(1, 5000);
}

/* Has a filter that kills the process for the system call whose number is ARGUMENT. */
static void filtered(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strtoul(argument, NULL, 10), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) != 0)
        abort();
}

/* The first thread computes for ever, and aborts if its registers, mask or signal stack change. */
static void computing(void)
{
    static pthread_t none;
    static char alternate[64 << 10];
    sigset_t mask;
    stack_t stack = {.ss_sp = alternate, .ss_size = sizeof alternate};
    ballast();
    signal(SIGRTMIN, on_signal);
    signal(SIGCHLD, (void (*)(int))abort);
    sigaltstack(&stack, NULL);
    none = start_thread(brief, NULL, NULL);
    start_thread(answer_main, &none, NULL);
    for (;;) {
        double sum = 0;
        __asm__ volatile("" : "+x"(sum));
        for (int i = 1; i <= 1000000; i++)
            sum += i;
        sigprocmask(SIG_BLOCK, NULL, &mask);
        sigaltstack(NULL, &stack);
        if (sum != 500000500000.0 || sigismember(&mask, SIGRTMIN) || stack.ss_sp != alternate ||
            wait(NULL) > 0)
            abort();
    }
}

static void check_forever(void)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) > 0;) {
        const char *data = g_ballast;
        count = 0;
        for (size_t i = 0; i < 16 * KIB; i++)
            count += data[i] != 'd';
        printf("alive %ld\n", count);
        fflush(stdout);
    }
    _exit(0);
}

/* It waits on a small stack that is a local array, and counts the changed bytes of the data below.
 */
static void coroutine(void)
{
    struct {
        char data[16 << 10], stack[8 << 10];
    } locals;
    static ucontext_t context;
    g_ballast = memset(locals.data, 'd', sizeof locals.data);
    puts("{}");
    fflush(stdout);
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = locals.stack, .ss_size = sizeof locals.stack};
    makecontext(&context, check_forever, 0);
    setcontext(&context);
}

static void undumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"ballast", ballast},       {"spawning", spawning},   {"allocating", allocating},
        {"signals", signals},       {"headless", headless},   {"stuck", stuck},
        {"forked", forked},         {"exec", exec_forever},   {"exec-again", exec_again},
        {"undumpable", undumpable}, {"unforked", unforked},   {"filtered", filtered},
        {"computing", computing},   {"coroutine", coroutine}, {0}};
    return run_scenario(scenarios, argc, argv);
}
