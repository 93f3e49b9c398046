#include "inspector/target/inject/injector.h"

#include <cpuid.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "base/registers_x86_64.h"
#include "inspector/target/stacks.h"

static bool read_live(const struct memory *memory, uint64_t address, size_t size, void *out)
{
    const struct injector *injector = (const struct injector *)memory;
    return pread(injector->memory_fd, out, size, (off_t)address) == (ssize_t)size;
}

bool injector_write(const struct injector *injector, uint64_t address, const void *bytes,
                    size_t size)
{
    return pwrite(injector->memory_fd, bytes, size, (off_t)address) == (ssize_t)size;
}

const char *injector_init(struct injector *injector, pid_t tid)
{
    unsigned features = 0, unused;
    AUTO_FREE char *path = format_text("/proc/%d/mem", tid);
    *injector = (struct injector){{read_live, NULL, .page_bytes = native_page_bytes()},
                                  .memory_fd = open(path, O_RDWR | O_CLOEXEC)};
    if (injector->memory_fd < 0 || !proc_read_mappings(tid, false, &injector->mappings))
        return "whymem cannot write to its memory";
    if (!__get_cpuid(1, &unused, &unused, &features, &unused) || !(features & bit_OSXSAVE))
        return "this processor lacks the XSAVE instruction, which is needed to save a thread's "
               "registers";
    injector->stub = stub_find_place(&injector->memory, &injector->mappings, tid);
    return injector->stub ? NULL : "its code pages have no unused space for whymem's injected code";
}

void injector_deinit(struct injector *injector)
{
    cleanup_close(&injector->memory_fd);
    mapping_list_deinit(&injector->mappings);
}

/* The kernel forgets a restartable sequence once the thread runs other code, and never aborts
 * it. */
static bool may_be_in_sequence(const struct injector *injector, pid_t tid,
                               const struct user_regs_struct *registers)
{
    enum { GET_RSEQ_CONFIGURATION = 0x420f, CURRENT_SEQUENCE = 8 };
    uint64_t configuration[3] = {0}, sequence = 0;
    if ((int64_t)registers->orig_rax >= 0)
        return false;
    if (ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tid, sizeof configuration,
               configuration) < 0)
        return true;
    return configuration[0] &&
           (pread(injector->memory_fd, &sequence, sizeof sequence,
                  (off_t)(configuration[0] + CURRENT_SEQUENCE)) != sizeof sequence ||
            sequence);
}

/* A coroutine's stack may be tiny, and may lie directly above other data. */
bool injector_has_room(const struct injector *injector, pid_t tid, size_t size)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) != 0)
        return false;
    uint64_t frame = registers.rsp - RED_ZONE_BYTES - size, self = registers.fs_base;
    const struct mapping *mapping = RANGE_FIND(&injector->mappings, frame);
    if (!mapping || !mapping->writable || !range_contains(mapping->range, registers.rsp))
        return false;
    if (strcmp(mapping->path, "[stack]") == 0)
        return true;
    if (memory_word(&injector->memory, self) != self || frame > self)
        return false;
    struct range stack = stacks_in_record(&injector->memory, &injector->mappings, self);
    return range_size(stack) ? range_contains(stack, frame)
                             : self - frame < 64 * KIB && range_contains(mapping->range, self);
}

bool injector_suits(const struct injector *injector, pid_t tid)
{
    struct user_regs_struct registers;
    AUTO_FREE char *status = file_read_text("/proc/%d/status", tid);
    const char *features = proc_field(status, "x86_Thread_features:");
    return !(features && starts_with(features, "shstk")) &&
           ptrace(PTRACE_GETREGS, tid, NULL, &registers) == 0 &&
           !may_be_in_sequence(injector, tid, &registers) &&
           injector_has_room(injector, tid, sizeof(struct stub_frame));
}
