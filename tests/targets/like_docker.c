/*
 * like_docker PROGRAM...: runs it under a seccomp filter that refuses the calls near whymem's work
 * which Docker's default profile refuses to a container with no added capability.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REFUSE(number, error) \
    BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | (error))

int main(int argc, char **argv)
{
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  REFUSE(SYS_clone3, ENOSYS),
                                  REFUSE(SYS_pidfd_getfd, EPERM),
                                  REFUSE(SYS_kcmp, EPERM),
                                  REFUSE(SYS_process_madvise, EPERM),
                                  REFUSE(SYS_userfaultfd, EPERM),
                                  REFUSE(SYS_perf_event_open, EPERM),
                                  REFUSE(SYS_bpf, EPERM),
                                  REFUSE(SYS_io_uring_setup, EPERM),
                                  REFUSE(SYS_unshare, EPERM),
                                  REFUSE(SYS_setns, EPERM),
                                  REFUSE(SYS_mount, EPERM),
                                  REFUSE(SYS_move_pages, EPERM),
                                  REFUSE(SYS_open_by_handle_at, EPERM),
                                  BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    if (argc > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(argv[1], argv + 1);
    perror("like_docker");
    return 9;
}
