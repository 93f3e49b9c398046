#include "inspector/target/inject/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>

#include "inspector/target/registers.h"

static bool skip_bytes(struct transfer_rest *rest, uint64_t *address, uint64_t *size)
{
    if (rest->done >= *size)
        return false;
    if (address)
        *address += rest->done;
    *size -= rest->done;
    return true;
}

static bool read_memory(pid_t tid, uint64_t address, size_t size, void *out)
{
    AUTO_FREE char *path = format_text("/proc/%d/mem", tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return pread(fd, out, size, (off_t)address) == (ssize_t)size;
}

static bool skip_vectors(pid_t tid, struct transfer_rest *rest, uint64_t address, uint64_t count)
{
    struct iovec all[IOV_MAX];
    if (count > ARRAY_SIZE(all) || !read_memory(tid, address, count * sizeof *all, all))
        return false;
    uint64_t to_skip = rest->done;
    for (const struct iovec *vector = all; vector < all + count; vector++) {
        uint64_t skipped = MIN(to_skip, vector->iov_len);
        to_skip -= skipped;
        if (skipped < vector->iov_len)
            VECTOR_PUSH(&rest->vectors,
                        (struct iovec){(void *)((uintptr_t)vector->iov_base + skipped),
                                       vector->iov_len - skipped});
    }
    return rest->vectors.count;
}

bool transfer_find_rest(pid_t tid, const struct system_call *call, int64_t result,
                        struct transfer_rest *out)
{
    *out = (struct transfer_rest){*call, .done = (uint64_t)result};
    uint64_t *arguments = out->call.arguments;
    struct msghdr message;
    switch (result > 0 ? call->number : -1) {
    case SYS_read:
    case SYS_write:
    case SYS_recvfrom:
    case SYS_sendto:
        return skip_bytes(out, &arguments[1], &arguments[2]);
    case SYS_getrandom:
        return skip_bytes(out, &arguments[0], &arguments[1]);
    case SYS_sendfile:
        return skip_bytes(out, NULL, &arguments[3]);
    case SYS_readv:
    case SYS_writev:
        out->form = TRANSFER_VECTORS;
        return skip_vectors(tid, out, arguments[1], arguments[2]);
    case SYS_recvmsg:
    case SYS_sendmsg:
        /* Control messages belong to one call, and cannot be split between two. */
        out->form = TRANSFER_MESSAGE;
        return read_memory(tid, arguments[1], sizeof message, &message) && !message.msg_control &&
               skip_vectors(tid, out, (uintptr_t)message.msg_iov, message.msg_iovlen);
    default:
        return false;
    }
}

bool transfer_is_short(pid_t tid, const struct system_call *call, int64_t result)
{
    struct transfer_rest rest;
    bool is_short = transfer_find_rest(tid, call, result, &rest);
    VECTOR_DEINIT(&rest.vectors);
    return is_short;
}

size_t transfer_parts_bytes(const struct transfer_rest *rest)
{
    return sizeof(struct msghdr) + rest->vectors.count * sizeof(struct iovec);
}

bool transfer_write_parts(const struct injector *injector, const struct transfer_rest *rest,
                          uint64_t place, struct injected_call *out)
{
    uint64_t vectors = place + sizeof(struct msghdr), count = rest->vectors.count;
    const struct msghdr message = {.msg_iov = (struct iovec *)(uintptr_t)vectors,
                                   .msg_iovlen = count};
    out->number = (uint64_t)rest->call.number;
    memcpy(out->arguments, rest->call.arguments, sizeof out->arguments);
    if (rest->form == TRANSFER_PLAIN)
        return true;
    out->arguments[1] = rest->form == TRANSFER_VECTORS ? vectors : place;
    out->arguments[2] = rest->form == TRANSFER_VECTORS ? count : out->arguments[2];
    return injector_write(injector, place, &message, sizeof message) &&
           injector_write(injector, vectors, rest->vectors.items, count * sizeof(struct iovec));
}

void transfer_resume(pid_t tid, const struct system_call *call)
{
    struct injector injector;
    struct user_regs_struct registers;
    struct transfer_rest rest = {0};
    if (!injector_init(&injector, tid) && registers_get_general(tid, &registers) &&
        stub_pc(&registers) == call->pc &&
        transfer_find_rest(tid, call, stub_result(&registers), &rest))
        transfer_finish(&injector, tid, &rest, registers);
    VECTOR_DEINIT(&rest.vectors);
    injector_deinit(&injector);
}
