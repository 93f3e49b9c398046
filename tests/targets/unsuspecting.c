/* Programs that count on their system calls and registers behaving as if nobody were looking. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "scenario.h"

enum { LEAKED_BLOCKS = 500, LEAKED_BYTES = 1000, HELD_BYTES = 90000 };
static char buffer[4 * MIB];
void *g_ballast;

#ifdef __x86_64__
static void *write_with_block_in_register(void *unused)
{
    int fds[2];
    pipe(fds);
    /* A ring of two, whose address is hidden until the stack has been wiped. */
    void **volatile first = calloc(1, HELD_BYTES), **volatile second = calloc(1, 24);
    *first = second;
    *second = first;
    volatile uintptr_t hidden = ~(uintptr_t)first;
    first = second = NULL;
    scrub();
    count++;
    __asm__ volatile("mov %0, %%r13; not %%r13; mov %1, %%eax; syscall; ud2"
                     :
                     : "r"(hidden), "i"(SYS_write), "D"(fds[1]), "S"(buffer), "d"(sizeof buffer)
                     : "r13", "rax", "rcx", "r11", "memory");
    return unused;
}

/* Only a register holds two blocks, in a thread that cannot be stopped. With ARGUMENT it leaks too.
 */
static void in_register(void)
{
    start_thread(write_with_block_in_register, NULL, "writer");
    while (!count)
        usleep(1000);
    for (int i = 0; *argument == '1' && i < LEAKED_BLOCKS; i++)
        wipe(malloc(LEAKED_BYTES), LEAKED_BYTES);
    fact("leaked_blocks", *argument == '1' ? LEAKED_BLOCKS : 0);
}
#endif

/* The parent of a child that reads, every ARGUMENT microseconds. It counts its short writes. */
static void *write_forever(void *unused)
{
    int fds[2];
    pipe(fds);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (long gap = strtol(argument, NULL, 10); read(fds[0], buffer, 64 * KIB) > 0;)
            if (gap)
                usleep(gap);
    }
    for (;;)
        count += write(fds[1], buffer, sizeof buffer) != sizeof buffer;
    return unused;
}

static void streaming(void)
{
    start_thread(write_forever, NULL, "writer");
}

static void *read_random_forever(void *unused)
{
    for (int fd = open("/dev/urandom", O_RDONLY);;)
        count += (read(fd, buffer, MIB) != MIB) + (syscall(SYS_getrandom, buffer, MIB, 0) != MIB);
    return unused;
}

static void random_bytes(void)
{
    start_thread(read_random_forever, NULL, "reader");
}

/* Each time that its wait times out, it moves the only pointer to a block across the ballast. */
static void *move_pointer_forever(void *unused)
{
    int fds[2];
    void *volatile *slots[] = {g_ballast, (void **)g_ballast + 128 * MIB / sizeof(void *) - 1};
    struct timeval limit = {0, strtol(argument, NULL, 10)};
    socketpair(AF_UNIX, SOCK_STREAM, 0, fds);
    setsockopt(fds[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    for (int i = 0; i < 20; i++) {
        void **block = calloc(1, LEAKED_BYTES);
        *block = *slots[0];
        *slots[0] = block;
    }
    for (int side = 0;; side = !side) {
        count += recv(fds[0], buffer, 1, 0) != -1 || errno != EAGAIN;
        *slots[!side] = *slots[side];
        *slots[side] = NULL;
    }
    return unused;
}

static void waking(void)
{
    wipe(g_ballast = malloc(128 * MIB), 128 * MIB);
    start_thread(move_pointer_forever, NULL, "waker");
}

static volatile sig_atomic_t signals;

static void on_signal(int number)
{
    (void)number;
    signals++;
}

/* The usual main loop, in its only thread: a wait that a handler is expected to end. */
static void main_loop(void)
{
    sigset_t blocked, none;
    struct epoll_event event;
    int epoll = epoll_create1(0);
    sigemptyset(&none);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    if (strcmp(argument, "sigsuspend") == 0)
        sigprocmask(SIG_BLOCK, &blocked, NULL);
    dprintf(STDOUT_FILENO, "ready\n");
    if (strcmp(argument, "pause") == 0)
        pause();
    else if (strcmp(argument, "poll") == 0)
        poll(NULL, 0, -1);
    else if (strcmp(argument, "epoll") == 0)
        epoll_wait(epoll, &event, 1, 1000000);
    else if (strcmp(argument, "sleep") == 0)
        sleep(1000);
    else
        sigsuspend(&none);
    dprintf(STDOUT_FILENO, "ended by %d\n", signals);
    idle();
}

#ifdef __x86_64__
static void *wait_near_guard(void *unused)
{
    pthread_attr_t attributes;
    char *lowest, *sp;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&lowest, &size);
    dprintf(STDOUT_FILENO, "ready\n");
    long result = SYS_pause;
    __asm__ volatile("mov %%rsp, %1; mov %2, %%rsp; syscall; mov %1, %%rsp"
                     : "+a"(result), "=&r"(sp)
                     : "r"(lowest + strtol(argument, NULL, 10))
                     : "rcx", "r11");
    abort();
    return unused;
}

/* One thread waits with ARGUMENT bytes of its stack left, and the other cannot be borrowed. */
static void near_guard(void)
{
    int fds[2];
    pthread_t thread;
    pipe(fds);
    pthread_create(&thread, NULL, wait_near_guard, NULL);
    write(fds[1], buffer, sizeof buffer);
    abort();
}

/* Its only thread keeps a pattern in every vector register, and exits if one changes. */
static void vectors(void)
{
    static const uint32_t pattern[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    dprintf(STDOUT_FILENO, "ready\n");
    __asm__ volatile(".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14\n"
                     "vmovdqu %0, %%ymm\\n\n"
                     ".endr\n"
                     "1:\n"
                     ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14\n"
                     "vxorps %0, %%ymm\\n, %%ymm15\n"
                     "vptest %%ymm15, %%ymm15\n"
                     "jnz 2f\n"
                     ".endr\n"
                     "jmp 1b\n"
                     "2:"
                     :
                     : "m"(pattern));
    _exit(1);
}
#endif

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"streaming", streaming},
                                                {"waking", waking},
                                                {"loop", main_loop},
                                                {"random", random_bytes},
#ifdef __x86_64__
                                                {"register", in_register},
                                                {"vectors", vectors},
                                                {"near-guard", near_guard},
#endif
                                                {0}};
    return run_scenario(scenarios, argc, argv);
}
