/* Threads that wait at the end of known chains of calls. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

#include "scenario.h"

/* Work after a call keeps it from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static pthread_barrier_t arrived;
static volatile int forever = 1;

NOINLINE static void wait_here(void)
{
    pthread_barrier_wait(&arrived);
    while (forever)
        pause();
}

static inline __attribute__((always_inline)) void inlined_step(void)
{
    wait_here(); /* line of inlined_step */
    KEEP_FRAME();
}

NOINLINE static void middle_step(void)
{
    inlined_step(); /* line of middle_step */
    KEEP_FRAME();
}

NOINLINE static void descend(size_t depth)
{
    if (depth)
        descend(depth - 1);
    else
        middle_step();
    KEEP_FRAME();
}

NOINLINE static void *worker_main(void *depth)
{
    descend((size_t)depth);
    KEEP_FRAME();
    return NULL;
}

/* ARGUMENT threads, each some 20 frames deep. */
static void workers(void)
{
    size_t threads = strtoul(argument, NULL, 10);
    pthread_barrier_init(&arrived, NULL, threads + 1);
    for (size_t i = 0; i < threads; i++) {
        char name[32];
        snprintf(name, sizeof name, "worker-%zu", i);
        start_thread(worker_main, (void *)(15 + i % 8), name);
    }
    pthread_barrier_wait(&arrived);
}

static void run_one(void *(*run)(void *), void *value, const char *name)
{
    pthread_barrier_init(&arrived, NULL, 2);
    start_thread(run, value, name);
    pthread_barrier_wait(&arrived);
}

static void deep(void)
{
    run_one(worker_main, (void *)5000, "subject");
}

static void named(void)
{
    run_one(worker_main, NULL, argument);
}

NOINLINE static void on_fault(int number)
{
    (void)number;
    middle_step();
    KEEP_FRAME();
}

NOINLINE static void faulting_step(volatile int *nowhere)
{
    *nowhere = 1;
}

NOINLINE static void *faulting_main(void *alternate)
{
    if (alternate)
        sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = 256 * KIB}, NULL);
    faulting_step(NULL);
    KEEP_FRAME();
    return NULL;
}

/* In a handler for a fault in a function's first instruction; with ARGUMENT, on another stack. */
static void in_handler(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
    run_one(faulting_main, strcmp(argument, "0") != 0 ? malloc(256 * KIB) : NULL, "subject");
}

NOINLINE static void *clock_main(void *unused)
{
    struct timespec now;
    pthread_barrier_wait(&arrived);
    while (forever)
        clock_gettime(CLOCK_MONOTONIC, &now);
    return unused;
}

static void in_vdso(void)
{
    run_one(clock_main, NULL, "subject");
}

NOINLINE static void *calling_main(void *function)
{
    ((void (*)(void (*)(void)))function)(wait_here);
    KEEP_FRAME();
    return NULL;
}

static void *load_plugin(void)
{
    void *library = dlopen(argument, RTLD_NOW);
    if (!library)
        abort();
    return dlsym(library, "plugin_enter");
}

static void in_plugin(void)
{
    run_one(calling_main, load_plugin(), "subject");
}

static void in_plugin_then_chroot(void)
{
    in_plugin();
    if (chroot("/proc") != 0)
        abort();
}

static void in_plugin_without_header(void)
{
    Dl_info info;
    in_plugin();
    dladdr(load_plugin(), &info);
    mprotect(info.dli_fbase, 4096, PROT_READ | PROT_WRITE);
    memset(info.dli_fbase, 0, 512);
}

/* Below code that is in no module: push %rbx; call *%rdi; pop %rbx; ret. */
static void in_generated_code(void)
{
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run_one(calling_main, memcpy(code, "\x53\xff\xd7\x5b\xc3", 6), "subject");
}

NOINLINE static void *smashed_main(void *unused)
{
    memset(__builtin_frame_address(0), 0, 16);
    wait_here();
    KEEP_FRAME();
    return unused;
}

/* Its return address is zeroed, which must not pass for the end of the stack. */
static void smashed(void)
{
    run_one(smashed_main, NULL, "subject");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"workers", workers},
                                                {"deep", deep},
                                                {"named", named},
                                                {"handler", in_handler},
                                                {"vdso", in_vdso},
                                                {"plugin", in_plugin},
                                                {"chroot", in_plugin_then_chroot},
                                                {"headerless", in_plugin_without_header},
                                                {"generated", in_generated_code},
                                                {"smashed", smashed},
                                                {0}};
    return run_scenario(scenarios, argc, argv);
}
