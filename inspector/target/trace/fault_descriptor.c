#include "inspector/target/trace/fault_descriptor.h"

#include <fcntl.h>
#include <sys/syscall.h>

/* With this flag, the call needs no privilege. */
enum { USER_MODE_ONLY = 1 };

static const struct injected_call create = {SYS_userfaultfd, {O_CLOEXEC | USER_MODE_ONLY}};

void fault_descriptor_init(struct fault_descriptor *descriptor, pid_t reader_tid, bool force)
{
    *descriptor = (struct fault_descriptor){force, .fd = -1};
    descriptor->obstacle = injector_init(&descriptor->injector, reader_tid);
}

int fault_descriptor_take(pid_t pid, int fd)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    return (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

static const char *check_thread(const struct fault_descriptor *descriptor, pid_t tid)
{
    if (!injector_suits(&descriptor->injector, tid))
        return "none of its threads is at a point where it can safely make a system call";
    enum seccomp_verdict verdict = injector_check(&descriptor->injector, tid, &create);
    if (verdict == SECCOMP_ALLOWS)
        verdict =
            injector_check(&descriptor->injector, tid, &(struct injected_call){SYS_close, {3}});
    if (verdict == SECCOMP_HIDDEN && !descriptor->force)
        return "it has a seccomp filter that could kill it for calling userfaultfd. Checking the "
               "filter needs CAP_SYS_ADMIN, and --force goes ahead without the check";
    return verdict == SECCOMP_FORBIDS ? "its seccomp filter forbids userfaultfd" : NULL;
}

static bool borrow(struct fault_descriptor *descriptor, pid_t pid, struct tracee *tracee)
{
    struct injection injection;
    int64_t result = -1;
    bool is_intact = injection_begin(&injection, &descriptor->injector, tracee) &&
                     injection_open(&injection, &create, &result);
    if (is_intact && result >= 0)
        descriptor->fd = fault_descriptor_take(pid, (int)result);
    is_intact &= injection_end(&injection);
    descriptor->obstacle = !is_intact           ? "a signal interrupted its call to userfaultfd"
                           : result < 0         ? "the kernel refused it a userfaultfd"
                           : descriptor->fd < 0 ? "the kernel refused whymem's call to pidfd_getfd"
                                                : NULL;
    return is_intact;
}

bool fault_descriptor_make(struct fault_descriptor *descriptor, struct hold *hold)
{
    if (descriptor->obstacle)
        return true;
    descriptor->obstacle =
        hold_count(hold, TRACEE_STOPPED)
            ? "it is stopped already"
            : "each of its threads is in a system call that a stop would cut short";
    VECTOR_EACH (tracee, &hold->tracees)
        if (tracee->state == TRACEE_STOPPED && tracee->may_go_on &&
            !(descriptor->obstacle = check_thread(descriptor, tracee->watch.tid)))
            return borrow(descriptor, hold->request.pid, tracee);
    return true;
}
