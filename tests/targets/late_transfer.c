/*
 * late_transfer CALL [signal]: runs until it is traced, and only then begins to transfer 4 MiB in
 * one call. Its peer waits until the tracer has gone; with "signal" it sends one instead of going
 * on. The program then prints whether the count, the data and its registers are right.
 * With "epoll" it only waits for its peer's first byte.
 */
#include <signal.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "scenario.h"

enum { SIZE = 4 << 20, FIRST_PART = 1000 };
static uint32_t pattern[SIZE / 4];
static char received[SIZE];

static bool is_traced(pid_t pid)
{
    char text[4096] = "";
    snprintf(text, sizeof text, "/proc/%d/status", pid);
    FILE *status = fopen(text, "r");
    fread(text, 1, sizeof text - 1, status);
    fclose(status);
    return !strstr(text, "TracerPid:\t0");
}

/* In the peer: waits until a tracer has come and gone. */
static void await_tracer(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (!is_traced(getppid()))
        usleep(1000);
    while (is_traced(getppid()))
        usleep(1000);
}

static void start_late(void)
{
    dprintf(STDOUT_FILENO, "ready\n");
    while (!is_traced(getpid()))
        continue;
}

static _Noreturn void serve(int fd, bool is_sender, bool sends_signal)
{
    if (is_sender)
        write(fd, pattern, FIRST_PART);
    await_tracer();
    if (sends_signal)
        _exit(kill(getppid(), SIGUSR1));
    if (is_sender)
        _exit(write(fd, (char *)pattern + FIRST_PART, SIZE - FIRST_PART) < 0);
    for (ssize_t done = 0; done < SIZE;)
        done += read(fd, received + done, SIZE - done);
    _exit(memcmp(received, pattern, SIZE) != 0);
}

static long call_and_check_registers(long number, long fd, long second, long third, long fourth)
{
#if defined(THROUGH_LIBC)
    return syscall(number, fd, second, third, fourth, 0, 0);
#elif defined(__aarch64__)
    register long x0 __asm__("x0") = fd, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = fourth, x4 __asm__("x4") = 0, x5 __asm__("x5") = 0;
    register long x8 __asm__("x8") = number, x17 __asm__("x17") = fd;
    __asm__ volatile("svc 0"
                     : "+r"(x0), "+r"(x1), "+r"(x2), "+r"(x3), "+r"(x8), "+r"(x17)
                     : "r"(x4), "r"(x5)
                     : "memory");
    return x1 == second && x2 == third && x3 == fourth && x8 == number && x17 == fd ? x0 : -1;
#else
    register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = 0, r9 __asm__("r9") = 0;
    long rdi = fd, rsi = second, rdx = third;
    __asm__ volatile("syscall"
                     : "+a"(number), "+D"(rdi), "+S"(rsi), "+d"(rdx), "+r"(r10)
                     : "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return rdi == fd && rsi == second && rdx == third && r10 == fourth ? number : -1;
#endif
}

static void on_signal(int number)
{
    (void)number;
}

static void wait_for_event(void)
{
    int fds[2], epoll = epoll_create1(0);
    struct epoll_event event = {EPOLLIN, {0}};
    pipe(fds);
    epoll_ctl(epoll, EPOLL_CTL_ADD, fds[0], &event);
    if (fork() == 0) {
        await_tracer();
        _exit(write(fds[1], "", 1) != 1);
    }
    start_late();
    long result = call_and_check_registers(SYS_epoll_pwait, epoll, (long)&event, 1, -1);
    dprintf(STDOUT_FILENO, "%s: %ld\n", result == 1 ? "right" : "wrong", result);
    idle();
}

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "epoll") == 0)
        wait_for_event();
    bool receives = strncmp(argv[1], "recv", 4) == 0, gets_signal = argc > 2;
    char *data = receives ? received : (char *)pattern;
    for (uint32_t i = 0; i < SIZE / 4; i++)
        pattern[i] = i;
    int file = memfd_create("pattern", 0), fds[2];
    pwrite(file, pattern, SIZE, 0);
    struct iovec parts[] = {{data, 7}, {data + 7, MIB}, {NULL, 0}, {data + 7 + MIB, 3 * MIB - 7}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 4};
    const struct {
        const char *name;
        long number, second, third, fourth;
    } calls[] = {{"write", SYS_write, (long)data, SIZE, 0},
                 {"writev", SYS_writev, (long)parts, 4, 0},
                 {"send", SYS_sendto, (long)data, SIZE, MSG_NOSIGNAL},
                 {"sendmsg", SYS_sendmsg, (long)&message, 0, 0},
                 {"sendfile", SYS_sendfile, file, 0, SIZE},
                 {"recv", SYS_recvfrom, (long)data, SIZE, MSG_WAITALL},
                 {"recvmsg", SYS_recvmsg, (long)&message, MSG_WAITALL, 0}},
      *call = calls;
    while (strcmp(call->name, argv[1]) != 0)
        call++;
    if (*call->name == 'w')
        pipe(fds);
    else
        socketpair(AF_UNIX, SOCK_STREAM, 0, fds);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    if (fork() == 0)
        serve(fds[0], receives, gets_signal);

    start_late();
    long result =
        call_and_check_registers(call->number, fds[1], call->second, call->third, call->fourth);
    int status = 1;
    bool is_right = (gets_signal ? result > 0 && result < SIZE : result == SIZE) &&
                    wait(&status) > 0 && !status && memcmp(data, pattern, result) == 0;
    dprintf(STDOUT_FILENO, "%s: %ld\n", is_right ? "right" : "wrong", result);
    idle();
}
