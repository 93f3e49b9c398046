#include "inspector/target/trace/blocked_call.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>

#include "base/clock.h"

/* Newer than the headers of some systems. */
enum { NUMBER_FUTEX_WAITV = 449, NUMBER_FUTEX_WAIT = 455 };

struct subject {
    pid_t pid, tid;
    const uint64_t *arguments;
};

static struct call_class of_kind(enum call_kind kind)
{
    return (struct call_class){.kind = kind};
}

static struct call_class with_milliseconds(const struct subject *subject, unsigned index)
{
    int milliseconds = (int)subject->arguments[index];
    return milliseconds <= 0
               ? of_kind(CALL_REPEATABLE)
               : (struct call_class){CALL_TIMED, .timeout = (uint64_t)milliseconds * MILLISECOND,
                                     TIMEOUT_MILLISECONDS, index};
}

static struct call_class with_timespec(const struct subject *subject, unsigned index)
{
    return subject->arguments[index]
               ? (struct call_class){CALL_TIMED, .timeout_form = TIMEOUT_TIMESPEC, index}
               : of_kind(CALL_REPEATABLE);
}

/* The kernel resumes these waits by making the thread call restart_syscall. A seccomp filter may
 * kill the process for that call, and the filter cannot be read before the thread is stopped. */
static struct call_class unless_kept_by_kernel(const struct subject *subject,
                                               struct call_class class)
{
    struct proc_status status;
    return proc_read_status(subject->tid, &status) && !status.has_seccomp
               ? (struct call_class){CALL_REPEATABLE, .is_kept_by_kernel = true}
               : class;
}

/* A stop lifts the call's temporary signal mask, which would let a pending signal through. */
static struct call_class unless_masking_signal(const struct subject *subject, unsigned mask_index,
                                               struct call_class class)
{
    struct proc_status status;
    return subject->arguments[mask_index] && proc_read_status(subject->tid, &status) &&
                   status.has_blocked_signal
               ? of_kind(CALL_OTHER)
               : class;
}

/* An interrupted sleep stores the remaining time. Most callers let it overwrite the request. */
static struct call_class classify_sleep(const struct subject *subject, unsigned index)
{
    bool is_in_place = subject->arguments[index] == subject->arguments[index + 1];
    return unless_kept_by_kernel(subject, is_in_place ? of_kind(CALL_REPEATABLE)
                                                      : with_timespec(subject, index));
}

/* Only FUTEX_WAIT has a relative timeout. Its callers reuse their registers in a loop. */
static struct call_class classify_futex(const struct subject *subject)
{
    int command = (int)subject->arguments[1] & FUTEX_CMD_MASK;
    if (command == FUTEX_WAIT && subject->arguments[3])
        return unless_kept_by_kernel(subject, of_kind(CALL_TIMED));
    /* On arm64, keeping a thread from restart_syscall takes three more stops. */
    if (command == FUTEX_WAIT_BITSET && subject->arguments[3] && native_elf_machine() == EM_AARCH64)
        return unless_kept_by_kernel(subject, of_kind(CALL_REPEATABLE));
    return of_kind(CALL_REPEATABLE);
}

/* Duplicating a socket with pidfd_getfd moves the socket into whymem's network cgroups. */
static bool shares_network_cgroups(pid_t pid)
{
    AUTO_FREE char *theirs = file_read_text("/proc/%d/cgroup", pid);
    AUTO_FREE char *own = file_read_text("/proc/self/cgroup");
    for (const char *line = theirs; line && (line = strstr(line, ":net_")); line++) {
        AUTO_FREE char *rest = xstrndup(line, strcspn(line, "\n") + 1);
        if (!own || !strstr(own, rest))
            return false;
    }
    return theirs;
}

/* A duplicate of the descriptor that is the call's first argument, or -1. */
static int borrow_descriptor(const struct subject *subject)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, subject->pid, 0);
    return (int)syscall(SYS_pidfd_getfd, process, (int)subject->arguments[0], 0);
}

static int socket_option(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static struct call_class as_transfer(const struct subject *subject, int flags, const char *counter,
                                     bool is_resumable)
{
    AUTO_FREE char *details =
        file_read_text("/proc/%d/fdinfo/%d", subject->tid, (int)subject->arguments[0]);
    const char *mode = proc_field(details, "flags:");
    return (flags & MSG_DONTWAIT) || (mode && strtoul(mode, NULL, 8) & O_NONBLOCK)
               ? of_kind(CALL_REPEATABLE)
               : (struct call_class){CALL_TRANSFER, .is_resumable = is_resumable,
                                     .counter = counter};
}

enum socket_use { SOCKET_RECEIVE, SOCKET_SEND, SOCKET_ACCEPT, SOCKET_CONNECT };

static struct call_class classify_socket(const struct subject *subject, enum socket_use use,
                                         int flags, const char *counter)
{
    AUTO_CLOSE int fd = shares_network_cgroups(subject->pid) ? borrow_descriptor(subject) : -1;
    bool is_stream = fd < 0 || socket_option(fd, SO_TYPE) == SOCK_STREAM;
    /* A short read from a socket of unknown type may be a whole datagram. */
    bool is_resumable = !(flags & ~(MSG_WAITALL | MSG_NOSIGNAL | MSG_MORE)) &&
                        (use == SOCKET_SEND || (fd >= 0 && (flags & MSG_WAITALL)));
    if (is_stream &&
        (use == SOCKET_SEND ||
         (use == SOCKET_RECEIVE && ((flags & MSG_WAITALL) || socket_option(fd, SO_RCVLOWAT) > 1))))
        return as_transfer(subject, flags, counter, is_resumable);
    struct timeval limit = {0};
    bool is_known =
        getsockopt(fd, SOL_SOCKET,
                   use == SOCKET_SEND || use == SOCKET_CONNECT ? SO_SNDTIMEO : SO_RCVTIMEO, &limit,
                   &(socklen_t){sizeof limit}) == 0;
    uint64_t timeout = (uint64_t)limit.tv_sec * SECOND + (uint64_t)limit.tv_usec * MICROSECOND;
    if (is_known && !timeout)
        return of_kind(CALL_REPEATABLE);
    /* A second connect would time out with EALREADY, where the first has EINPROGRESS. */
    return (struct call_class){use == SOCKET_CONNECT ? CALL_OTHER : CALL_TIMED, .timeout = timeout};
}

/* In raw mode, a terminal can wait for several bytes or for a timer. */
static struct call_class classify_device_read(const struct subject *subject)
{
    AUTO_CLOSE int fd = borrow_descriptor(subject);
    struct termios mode;
    bool is_repeatable =
        fd >= 0 && (tcgetattr(fd, &mode) != 0 || (mode.c_lflag & ICANON) || mode.c_cc[VMIN] == 1);
    return of_kind(is_repeatable ? CALL_REPEATABLE : CALL_OTHER);
}

/* The file that is the call's first argument. An eventfd or other anonymous inode has no type. */
static struct statx describe_file(const struct subject *subject)
{
    AUTO_FREE char *path = format_text("/proc/%d/fd/%d", subject->tid, (int)subject->arguments[0]);
    AUTO_FREE char *name = file_read_link("%s", path);
    struct statx file = {0};
    /* The thread may be waiting for a network file system, so do not contact the server. */
    if (!(name && starts_with(name, "anon_inode:")) &&
        statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) != 0)
        file.stx_mode = S_IFREG;
    return file;
}

static bool is_endless_device(const struct statx *file)
{
    enum { MEMORY_MAJOR = 1, ZERO_MINOR = 5, RANDOM_MINOR = 8, URANDOM_MINOR = 9 };
    uint32_t minor = file->stx_rdev_minor;
    return S_ISCHR(file->stx_mode) && file->stx_rdev_major == MEMORY_MAJOR &&
           (minor == ZERO_MINOR || minor == RANDOM_MINOR || minor == URANDOM_MINOR);
}

static struct call_class classify_read(const struct subject *subject)
{
    struct statx file = describe_file(subject);
    mode_t type = file.stx_mode & S_IFMT;
    if (is_endless_device(&file))
        return (struct call_class){CALL_REPEATABLE, .is_resumable = true};
    if (S_ISSOCK(type))
        return classify_socket(subject, SOCKET_RECEIVE, 0, "syscr:");
    if (S_ISCHR(type))
        return classify_device_read(subject);
    return of_kind(!type || S_ISFIFO(type) ? CALL_REPEATABLE : CALL_OTHER);
}

static struct call_class classify_write(const struct subject *subject, uint64_t size)
{
    mode_t type = describe_file(subject).stx_mode & S_IFMT;
    if (S_ISSOCK(type))
        return classify_socket(subject, SOCKET_SEND, 0, "syscw:");
    if (!type || (S_ISFIFO(type) && size <= PIPE_BUF))
        return of_kind(CALL_REPEATABLE);
    return S_ISFIFO(type) || S_ISCHR(type) ? as_transfer(subject, 0, "syscw:", true)
                                           : of_kind(CALL_OTHER);
}

/* If interrupted, io_uring_enter returns its submitted count, or success if any request is done. */
static struct call_class classify_ring(const struct subject *subject)
{
    bool only_waits = !(uint32_t)subject->arguments[1] && (uint32_t)subject->arguments[2] <= 1;
    return only_waits && !(subject->arguments[3] & IORING_ENTER_EXT_ARG)
               ? unless_masking_signal(subject, 4, of_kind(CALL_REPEATABLE))
               : of_kind(CALL_OTHER);
}

struct call_class blocked_call_classify(pid_t pid, pid_t tid, const struct system_call *call)
{
    const uint64_t *arguments = call->arguments;
    const struct subject *subject = &(struct subject){pid, tid, arguments};
    switch (call->number) {
    case -1:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_msgrcv:
    case SYS_msgsnd:
    case SYS_mq_timedreceive:
    case SYS_mq_timedsend:
    case NUMBER_FUTEX_WAITV:
    case NUMBER_FUTEX_WAIT:
        return of_kind(CALL_REPEATABLE);
    case SYS_restart_syscall:
        return (struct call_class){CALL_REPEATABLE, .is_kept_by_kernel = true};
    case SYS_futex:
        return classify_futex(subject);
    case SYS_nanosleep:
        return classify_sleep(subject, 0);
    case SYS_clock_nanosleep:
        return arguments[1] & TIMER_ABSTIME ? of_kind(CALL_REPEATABLE) : classify_sleep(subject, 2);
    case SYS_rt_sigsuspend:
        return unless_masking_signal(subject, 0, of_kind(CALL_REPEATABLE));
    case SYS_ppoll:
        return unless_masking_signal(subject, 3, of_kind(CALL_REPEATABLE));
    case SYS_pselect6:
        return unless_masking_signal(subject, 5, of_kind(CALL_REPEATABLE));
#ifdef SYS_poll /* Newer processors have only the successors of these calls. */
    case SYS_pause:
    case SYS_select:
        return of_kind(CALL_REPEATABLE);
    case SYS_poll:
        return unless_kept_by_kernel(subject, with_milliseconds(subject, 2));
    case SYS_epoll_wait:
        return with_milliseconds(subject, 3);
#endif
    case SYS_epoll_pwait:
        return unless_masking_signal(subject, 4, with_milliseconds(subject, 3));
    case SYS_epoll_pwait2:
        return unless_masking_signal(subject, 4, with_timespec(subject, 3));
    case SYS_rt_sigtimedwait:
        return with_timespec(subject, 2);
    case SYS_semtimedop:
        return with_timespec(subject, 3);
    case SYS_io_getevents:
        return arguments[1] <= 1 ? with_timespec(subject, 4) : of_kind(CALL_OTHER);
    case SYS_io_uring_enter:
        return classify_ring(subject);
    case SYS_read:
    case SYS_readv:
        return classify_read(subject);
    case SYS_write:
        return classify_write(subject, arguments[2]);
    case SYS_writev:
        return classify_write(subject, UINT64_MAX);
    case SYS_sendfile:
        return as_transfer(subject, 0, NULL, S_ISSOCK(describe_file(subject).stx_mode));
    case SYS_vmsplice:
        return as_transfer(subject, 0, NULL, false);
    case SYS_getrandom:
        return (struct call_class){CALL_REPEATABLE, .is_resumable = true};
    case SYS_recvfrom:
        return classify_socket(subject, SOCKET_RECEIVE, (int)arguments[3], NULL);
    case SYS_recvmsg:
        return classify_socket(subject, SOCKET_RECEIVE, (int)arguments[2], NULL);
    case SYS_sendto:
        return classify_socket(subject, SOCKET_SEND, (int)arguments[3], NULL);
    case SYS_sendmsg:
        return classify_socket(subject, SOCKET_SEND, (int)arguments[2], NULL);
    case SYS_accept:
    case SYS_accept4:
        return classify_socket(subject, SOCKET_ACCEPT, 0, NULL);
    case SYS_connect:
        return classify_socket(subject, SOCKET_CONNECT, 0, NULL);
    default:
        return of_kind(CALL_OTHER);
    }
}

bool blocked_call_is_undone(const struct system_call *call, const struct call_class *class)
{
    switch (call->number) {
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_io_getevents:
    case SYS_io_uring_enter:
    case SYS_recvmmsg:
    case SYS_sendmmsg:
    case SYS_splice:
    case SYS_connect:
        return true;
    default:
        return class->kind != CALL_OTHER;
    }
}
