/*
 * blocking FILTER MILLISECONDS [NAME...]: a thread in each kind of blocking system call, or in the
 * named ones. The timed calls wait for MILLISECONDS. Each thread but the first has about 1 KiB left
 * of a stack that lies right above data. FILTER is "none"; "strict", a seccomp filter that kills
 * for any call but the thread's own; or "open", which also allows what --fork, trim and the
 * recorder need.
 *
 * A child answers for it, so that one call makes a process of one thread. An empty line gives the
 * calls that have returned, as JSON from each name to [result, right result, milliseconds taken].
 * "end" first ends each call in its natural way, and "wait" waits for the timed ones instead.
 */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <mqueue.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <termios.h>

#include "scenario.h"

/* arm64 has only the successors of these calls. */
#ifndef SYS_poll
enum { SYS_pause = SYS_ppoll, SYS_select = -3, SYS_poll, SYS_epoll_wait, SYS_open = SYS_openat };
#endif

/* With pages of 64 KiB, a pipe has room for 1 MiB. */
enum { LARGE = 4 << 20, FEW = 100, SOME = 10, STACK = 64 << 10, DATA = 32 << 10, MAX_CALLS = 96 };
#define PATIENCE 20000000 /* microseconds */
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* What the child does to end a call. */
enum ending { BY_SIGNAL, BY_WRITING, BY_READING };

struct call {
    const char *name;
    long number, arguments[6];
    enum ending ending;
    long expected, on_timeout;
    bool is_timed;
    int fd, peer;
    struct timespec time, left;
    struct mmsghdr message;
    struct iovec vector;
    struct pollfd events;
    char *data;
    _Atomic pid_t tid;
    _Atomic bool is_done;
    long result, milliseconds;
};

static struct call *calls;
static size_t call_count;
static const char *filter;
static long timeout;
static char buffer[LARGE];
static int semaphores, queues[2];
static pid_t child;

#define SET(call_number, ...)      \
    (call->number = (call_number), \
     memcpy(call->arguments, (long[6]){__VA_ARGS__}, sizeof call->arguments), true)
#define ADDRESS(pointer) ((long)(pointer))

static bool is(const struct call *call, const char *stem)
{
    return strcspn(call->name, "+") == strlen(stem) && strncmp(call->name, stem, strlen(stem)) == 0;
}

static bool has(const struct call *call, const char *part)
{
    return strstr(call->name, part);
}

static long time_or_null(struct call *call, long on_timeout)
{
    call->on_timeout = on_timeout;
    return call->is_timed ? ADDRESS(&call->time) : 0;
}

static long open_channel(struct call *call, bool is_writer)
{
    int fds[2];
    struct timeval limit = {timeout / 1000, timeout % 1000 * 1000};
    if (has(call, "+tty")) {
        struct termios mode;
        unlockpt(fds[1] = posix_openpt(O_RDWR | O_NOCTTY));
        char name[64];
        ptsname_r(fds[1], name, sizeof name);
        tcgetattr(fds[0] = open(name, O_RDWR | O_NOCTTY), &mode);
        cfmakeraw(&mode);
        mode.c_cc[VMIN] = has(call, "+some") ? 3 * SOME : 1;
        tcsetattr(fds[0], TCSANOW, &mode);
    } else if (has(call, "+pipe")) {
        pipe(fds);
        if (is_writer)
            memcpy(fds, (int[]){fds[1], fds[0]}, sizeof fds);
    } else {
        socketpair(AF_UNIX, has(call, "+datagram") ? SOCK_DGRAM : SOCK_STREAM, 0, fds);
    }
    if (call->is_timed)
        setsockopt(fds[0], SOL_SOCKET, is_writer ? SO_SNDTIMEO : SO_RCVTIMEO, &limit, sizeof limit);
    call->on_timeout = -EAGAIN;
    call->peer = fds[1];
    return call->fd = fds[0];
}

static long as_message(struct call *call, size_t size)
{
    call->vector = (struct iovec){buffer, size};
    call->message.msg_hdr = (struct msghdr){.msg_iov = &call->vector, .msg_iovlen = 1};
    return ADDRESS(&call->message);
}

/* With "+some", a part of what it waits for has come already. */
static bool prepare_read(struct call *call)
{
    if (strncmp(call->name, "re", 2) != 0)
        return false;
    long fd = open_channel(call, false), flags = has(call, "+all") ? MSG_WAITALL : 0;
    long size = has(call, "+some") ? 3 * SOME : 1, message = as_message(call, size);
    if (has(call, "+lowat"))
        setsockopt(call->fd, SOL_SOCKET, SO_RCVLOWAT, &(int){3 * SOME}, sizeof(int));
    if (has(call, "+some"))
        write(call->peer, buffer, SOME);
    call->ending = BY_WRITING;
    call->expected = size;
    return (is(call, "read") && SET(SYS_read, fd, ADDRESS(buffer), size)) ||
           (is(call, "readv") && SET(SYS_readv, fd, ADDRESS(&call->vector), 1)) ||
           (is(call, "recv") && SET(SYS_recvfrom, fd, ADDRESS(buffer), size, flags)) ||
           (is(call, "recvmsg") && SET(SYS_recvmsg, fd, message, flags)) ||
           (is(call, "recvmmsg") && SET(SYS_recvmmsg, fd, message, 1));
}

/* With "+full", nothing of a small write has gone yet. */
static bool prepare_write(struct call *call)
{
    if (strncmp(call->name, "write", 5) != 0 && strncmp(call->name, "send", 4) != 0)
        return false;
    long fd = open_channel(call, true), size = has(call, "+full") ? FEW : LARGE;
    long message = as_message(call, size);
    int file = memfd_create("source", 0);
    ftruncate(file, LARGE);
    fcntl(call->fd, F_SETFL, O_NONBLOCK);
    while (has(call, "+full") && write(call->fd, buffer, FEW) > 0)
        continue;
    fcntl(call->fd, F_SETFL, 0);
    call->ending = BY_READING;
    call->expected = size;
    return (is(call, "write") && SET(SYS_write, fd, ADDRESS(buffer), size)) ||
           (is(call, "writev") && SET(SYS_writev, fd, ADDRESS(&call->vector), 1)) ||
           (is(call, "send") && SET(SYS_sendto, fd, ADDRESS(buffer), size)) ||
           (is(call, "sendmsg") && SET(SYS_sendmsg, fd, message)) ||
           (is(call, "sendfile") && SET(SYS_sendfile, fd, file, 0, size));
}

static bool prepare_poll(struct call *call)
{
    static const uint64_t no_signals;
    static struct epoll_event event;
    if (!has(call, "poll") && !has(call, "select"))
        return false;
    long epoll = epoll_create1(0), milliseconds = call->is_timed ? timeout : -1;
    call->events = (struct pollfd){(int)open_channel(call, false), POLLIN, 0};
    epoll_ctl((int)epoll, EPOLL_CTL_ADD, call->fd, &(struct epoll_event){EPOLLIN, {0}});
    long time = time_or_null(call, 0), mask = ADDRESS(&no_signals), events = ADDRESS(&call->events);
    if (is(call, "select"))
        call->time.tv_nsec /= 1000;
    if (has(call, "select"))
        return SET(is(call, "select") ? SYS_select : SYS_pselect6, 0, 0, 0, 0, time);
    call->ending = BY_WRITING;
    call->expected = 1;
    long out = ADDRESS(&event);
    return (is(call, "poll") && SET(SYS_poll, events, 1, milliseconds)) ||
           (is(call, "ppoll") && SET(SYS_ppoll, events, 1, time, mask, 8)) ||
           (is(call, "epoll_wait") && SET(SYS_epoll_wait, epoll, out, 1, milliseconds)) ||
           (is(call, "epoll_pwait") &&
            SET(SYS_epoll_pwait, epoll, out, 1, milliseconds, mask, 8)) ||
           (is(call, "epoll_pwait2") && SET(SYS_epoll_pwait2, epoll, out, 1, time, mask, 8));
}

/* A connect waits once the listener's queue is full. */
static bool prepare_connection(struct call *call)
{
    if (!is(call, "accept") && !is(call, "connect"))
        return false;
    struct sockaddr_un *address = calloc(1, sizeof *address);
    struct timeval limit = {timeout / 1000, timeout % 1000 * 1000};
    socklen_t size = sizeof *address;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    address->sun_family = AF_UNIX;
    (void)bind(listener, (struct sockaddr *)address, sizeof address->sun_family);
    getsockname(listener, (struct sockaddr *)address, &size);
    listen(listener, 0);
    call->data = (char *)address;
    call->on_timeout = -EAGAIN;
    if (call->is_timed) {
        setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
        setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    }
    if (is(call, "accept"))
        return SET(SYS_accept4, listener);
    (void)connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)address, size);
    return SET(SYS_connect, client, ADDRESS(address), size);
}

static long deadline(struct call *call, clockid_t clock, long on_timeout)
{
    clock_gettime(clock, &call->time);
    call->time.tv_sec += (timeout + 999) / 1000;
    return time_or_null(call, on_timeout);
}

static bool prepare_sleep(struct call *call)
{
    static const uint64_t no_signals, one_signal = 1 << (SIGUSR2 - 1);
    static const uint32_t word;
    long time = time_or_null(call, 0);
    long left = has(call, "+left") ? ADDRESS(&call->left) : has(call, "+same") ? time : 0;
    return (is(call, "pause") && SET(SYS_pause, 0)) ||
           (is(call, "sigsuspend") && SET(SYS_rt_sigsuspend, ADDRESS(&no_signals), 8)) ||
           (is(call, "sigtimedwait") &&
            SET(SYS_rt_sigtimedwait, ADDRESS(&one_signal), 0, time_or_null(call, -EAGAIN), 8)) ||
           (is(call, "nanosleep") && SET(SYS_nanosleep, time, left)) ||
           (is(call, "clock_nanosleep") &&
            SET(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, time, left)) ||
           (is(call, "sleep_until") && SET(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME,
                                           deadline(call, CLOCK_MONOTONIC, 0))) ||
           (is(call, "futex") &&
            SET(SYS_futex, ADDRESS(&word), FUTEX_WAIT, 0, time_or_null(call, -ETIMEDOUT))) ||
           (is(call, "futex_until") && SET(SYS_futex, ADDRESS(&word), FUTEX_WAIT_BITSET, 0,
                                           deadline(call, CLOCK_MONOTONIC, -ETIMEDOUT), 0, -1));
}

static long open_queue(bool is_full)
{
    char name[64];
    snprintf(name, sizeof name, "/blocking-%d", gettid());
    mqd_t queue =
        mq_open(name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = FEW});
    mq_unlink(name);
    if (is_full)
        mq_send(queue, buffer, 1, 0);
    return queue;
}

static bool prepare_messages(struct call *call)
{
    static const struct sembuf take = {0, -1, 0};
    static const long message[1 + FEW] = {1};
    while (is(call, "msgsnd") && msgsnd(queues[1], message, FEW, IPC_NOWAIT) == 0)
        continue;
    return (is(call, "semop") && SET(SYS_semop, semaphores, ADDRESS(&take), 1)) ||
           (is(call, "semtimedop") &&
            SET(SYS_semtimedop, semaphores, ADDRESS(&take), 1, time_or_null(call, -EAGAIN))) ||
           (is(call, "msgrcv") && SET(SYS_msgrcv, queues[0], ADDRESS(buffer), FEW)) ||
           (is(call, "msgsnd") && SET(SYS_msgsnd, queues[1], ADDRESS(message), FEW)) ||
           (is(call, "mq_receive") && SET(SYS_mq_timedreceive, open_queue(false), ADDRESS(buffer),
                                          FEW, 0, deadline(call, CLOCK_REALTIME, -ETIMEDOUT))) ||
           (is(call, "mq_send") && SET(SYS_mq_timedsend, open_queue(true), ADDRESS(buffer), 1));
}

static long reopen(struct call *call, int fd)
{
    call->data = malloc(FEW);
    snprintf(call->data, FEW, "/proc/self/fd/%d", fd);
    return ADDRESS(call->data);
}

static long locked_file(struct call *call)
{
    static const struct flock all = {.l_type = F_WRLCK};
    int fd = memfd_create("locked", 0);
    flock(fd, LOCK_EX);
    fcntl(fd, F_OFD_SETLK, &all);
    return open((const char *)reopen(call, fd), O_RDWR);
}

static bool prepare_other(struct call *call)
{
    static const struct flock all = {.l_type = F_WRLCK};
    static siginfo_t status;
    aio_context_t context = 0;
    int fds[2];
    return (is(call, "wait4") && SET(SYS_wait4, child)) ||
           (is(call, "waitid") && SET(SYS_waitid, P_PID, child, ADDRESS(&status), WEXITED)) ||
           (is(call, "flock") && SET(SYS_flock, locked_file(call), LOCK_EX)) ||
           (is(call, "fcntl") && SET(SYS_fcntl, locked_file(call), F_OFD_SETLKW, ADDRESS(&all))) ||
           (is(call, "inotify") && SET(SYS_read, inotify_init(), ADDRESS(buffer), 4096)) ||
           (is(call, "eventfd") && SET(SYS_read, eventfd(0, 0), ADDRESS(buffer), 8)) ||
           (is(call, "splice") && pipe(fds) == 0 &&
            SET(SYS_splice, fds[0], 0, open_channel(call, true), 0, FEW)) ||
           (is(call, "io_getevents") && syscall(SYS_io_setup, 1, &context) == 0 &&
            SET(SYS_io_getevents, (long)context, 1, 1, ADDRESS(buffer), time_or_null(call, 0))) ||
           (is(call, "io_uring_enter") &&
            SET(SYS_io_uring_enter, syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}), 0,
                1, IORING_ENTER_GETEVENTS));
}

static const char *const all_names[] = {"pause",
                                        "sigsuspend",
                                        "sigtimedwait",
                                        "sigtimedwait+timed",
                                        "nanosleep+timed",
                                        "nanosleep+same+timed",
                                        "clock_nanosleep+timed",
                                        "clock_nanosleep+left+timed",
                                        "sleep_until+timed",
                                        "futex",
                                        "futex+timed",
                                        "futex_until+timed",
                                        "read+pipe",
                                        "readv+pipe",
                                        "read+tty",
                                        "read+tty+some",
                                        "read+socket",
                                        "read+socket+timed",
                                        "recv",
                                        "recv+timed",
                                        "recv+all+some",
                                        "recvmsg+all+some",
                                        "recv+lowat+some",
                                        "recvmsg+timed",
                                        "recvmmsg+datagram",
                                        "recvmmsg+datagram+timed",
                                        "write+pipe",
                                        "writev+pipe",
                                        "write+pipe+full",
                                        "write+tty",
                                        "write+socket",
                                        "send",
                                        "sendmsg",
                                        "sendfile",
                                        "send+datagram+full",
                                        "send+datagram+full+timed",
#ifdef SYS_poll
                                        "poll",
                                        "poll+timed",
                                        "select+timed",
                                        "epoll_wait",
                                        "epoll_wait+timed",
#endif
                                        "ppoll",
                                        "ppoll+timed",
                                        "pselect+timed",
                                        "epoll_pwait",
                                        "epoll_pwait+timed",
                                        "epoll_pwait2",
                                        "epoll_pwait2+timed",
                                        "accept",
                                        "accept+timed",
                                        "connect",
                                        "connect+timed",
                                        "semop",
                                        "semtimedop+timed",
                                        "msgrcv",
                                        "msgsnd",
                                        "mq_receive",
                                        "mq_receive+timed",
                                        "mq_send",
                                        "wait4",
                                        "waitid",
                                        "flock",
                                        "fcntl",
                                        "inotify",
                                        "eventfd",
                                        "splice",
                                        "io_getevents",
                                        "io_getevents+timed",
                                        "io_uring_enter"};

static void install_filter(long number)
{
    static const long for_whymem[] = {
        SYS_clone, SYS_wait4, SYS_exit,     SYS_rt_sigprocmask, SYS_mmap,  SYS_munmap,
        SYS_brk,   SYS_futex, SYS_mprotect, SYS_memfd_create,   SYS_open,  SYS_openat,
        SYS_read,  SYS_close, SYS_pread64,  SYS_newfstatat,     SYS_fstat, SYS_madvise};
    long allowed[4 + COUNT(for_whymem)] = {number, SYS_rt_sigreturn, SYS_pause, SYS_clock_gettime};
    memcpy(allowed + 4, for_whymem, sizeof for_whymem);
    size_t count = strcmp(filter, "open") == 0 ? COUNT(allowed) : 4;
    struct sock_filter steps[3 + COUNT(allowed)] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
    for (size_t i = 0; i < count; i++)
        steps[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, allowed[i], count - i, 0);
    steps[1 + count] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
    steps[2 + count] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    if (strcmp(filter, "none") != 0 &&
        (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){3 + count, steps}) != 0))
        abort();
}

/* Uses up the stack down to LOWEST, and makes the call there. */
NOINLINE static long descend(const struct call *call, const char *lowest)
{
    volatile char frame[128];
    const long *with = call->arguments;
    frame[0] = 0;
    long result = lowest && (const char *)frame > lowest
                      ? descend(call, lowest)
                      : syscall(call->number, with[0], with[1], with[2], with[3], with[4], with[5]);
    return result + frame[0];
}

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static char *stacks;

static void *run_call(void *argument)
{
    struct call *call = argument;
    const char *data = stacks + (call - calls) * (DATA + 2L * STACK);
    pid_t tid = gettid();
    long began = now();
    sigaltstack(&(stack_t){(char *)data + DATA + STACK, 0, STACK}, NULL);
    call->is_timed = has(call, "+timed");
    call->time = (struct timespec){timeout / 1000, timeout % 1000 * 1000000};
    call->expected = -EINTR;
    if (!prepare_read(call) && !prepare_write(call) && !prepare_poll(call) &&
        !prepare_connection(call) && !prepare_sleep(call) && !prepare_messages(call) &&
        !prepare_other(call))
        abort();
    install_filter(call->number);
    call->tid = tid;
    long result = descend(call, call == calls ? NULL : data + DATA + KIB);
    call->result = result < 0 ? -errno : result;
    call->milliseconds = (now() - began) / 1000;
    for (size_t i = 0; i < DATA; i++)
        if (data[i] != 'd')
            call->result = -EFAULT;
    call->is_done = true;
    idle();
    return NULL;
}

static void end_call(struct call *call)
{
    if (call->ending == BY_SIGNAL)
        tgkill(getppid(), call->tid, SIGUSR1);
    if (call->ending == BY_WRITING)
        write(call->peer, buffer, has(call, "+some") ? 2 * SOME : 1);
    for (long end = now() + PATIENCE; !call->is_done && now() < end;)
        if (poll(&(struct pollfd){call->peer, POLLIN, 0}, call->ending == BY_READING, 1) > 0)
            read(call->peer, buffer, LARGE);
}

static void report(bool has_timed_out)
{
    const char *comma = "";
    printf("{");
    for (const struct call *call = calls; call < calls + call_count; call++) {
        if (!call->is_done)
            continue;
        printf("%s\"%s\": [%ld, %ld, %ld]", comma, call->name, call->result,
               has_timed_out ? call->on_timeout : call->expected, call->milliseconds);
        comma = ", ";
    }
    printf("}\n");
    fflush(stdout);
}

static void serve_orders(pid_t parent)
{
    printf("{");
    for (const struct call *call = calls; call < calls + call_count; call++) {
        while (!call->tid && getppid() == parent)
            usleep(1000);
        printf("%s\"%s\": %d", call == calls ? "" : ", ", call->name, call->tid);
    }
    printf("}\n");
    fflush(stdout);
    for (char line[16]; fgets(line, sizeof line, stdin) && getppid() == parent;
         report(*line == 'w')) {
        for (struct call *call = calls; *line != '\n' && call < calls + call_count; call++) {
            if (*line == 'e' && !call->is_done && getppid() == parent)
                end_call(call);
            while (*line == 'w' && call->is_timed && !call->is_done && getppid() == parent)
                usleep(1000);
        }
    }
    semctl(semaphores, 0, IPC_RMID);
    msgctl(queues[0], IPC_RMID, NULL);
    msgctl(queues[1], IPC_RMID, NULL);
    _exit(0);
}

static void on_signal(int number)
{
    (void)number;
}

int main(int argc, char **argv)
{
    filter = argv[1];
    timeout = strtol(argv[2], NULL, 10);
    call_count = argc > 3 ? (size_t)argc - 3 : COUNT(all_names);
    calls = mmap(NULL, MAX_CALLS * sizeof *calls, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < call_count; i++)
        calls[i].name = argc > 3 ? argv[3 + i] : all_names[i];
    semaphores = semget(IPC_PRIVATE, 1, 0600);
    queues[0] = msgget(IPC_PRIVATE, 0600);
    queues[1] = msgget(IPC_PRIVATE, 0600);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    signal(SIGPIPE, SIG_IGN);
    pid_t parent = getpid();
    if (!(child = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0)))
        serve_orders(parent);

    stacks = malloc(call_count * (DATA + 2L * STACK));
    for (size_t i = call_count; i-- > 0;) {
        char *data = memset(stacks + i * (DATA + 2L * STACK), 'd', DATA);
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, data + DATA, STACK);
        if (i)
            pthread_create(&thread, &attributes, run_call, &calls[i]);
    }
    run_call(calls);
}
