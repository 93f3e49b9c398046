#include "inspector/target/inject/injector.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <sys/ptrace.h>

#include "inspector/target/registers.h"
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
    AUTO_FREE char *path = format_text("/proc/%d/mem", tid);
    *injector = (struct injector){{read_live, NULL, .page_bytes = native_page_bytes()},
                                  .memory_fd = open(path, O_RDWR | O_CLOEXEC)};
    if (injector->memory_fd < 0 || !proc_read_mappings(tid, false, &injector->mappings))
        return "whymem cannot write to its memory";
    if (stub_find_obstacle())
        return stub_find_obstacle();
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
static bool may_be_in_sequence(const struct injector *injector, const struct thread *thread)
{
    enum { GET_RSEQ_CONFIGURATION = 0x420f, CURRENT_SEQUENCE = 8 };
    uint64_t configuration[3] = {0}, sequence = 0;
    if (thread->in_syscall)
        return false;
    if (ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, thread->tid, sizeof configuration,
               configuration) < 0)
        return true;
    return configuration[0] &&
           (pread(injector->memory_fd, &sequence, sizeof sequence,
                  (off_t)(configuration[0] + CURRENT_SEQUENCE)) != sizeof sequence ||
            sequence);
}

static struct thread fetch_thread(pid_t tid)
{
    struct thread thread = {.tid = tid};
    registers_fetch(&thread);
    VECTOR_DEINIT(&thread.other_words);
    return thread;
}

/* A coroutine's stack may be tiny, and may lie directly above other data. */
static bool is_on_own_stack(const struct injector *injector, const struct thread *thread,
                            uint64_t frame)
{
    const struct mapping *mapping = RANGE_FIND(&injector->mappings, frame);
    if (!mapping || !mapping->writable ||
        !range_contains(mapping->range,
                        thread->registers.values[processor_native()->stack_pointer]))
        return false;
    if (strcmp(mapping->path, "[stack]") == 0)
        return true;
    uint64_t record = stacks_record_of(&injector->memory, thread->thread_pointer);
    if (frame > record)
        return false;
    struct range stack = stacks_in_record(&injector->memory, &injector->mappings, record);
    return range_size(stack) ? range_contains(stack, frame)
                             : record - frame < 64 * KIB && range_contains(mapping->range, record);
}

bool injector_has_room(const struct injector *injector, pid_t tid, size_t size)
{
    const struct processor *processor = processor_native();
    struct thread thread = fetch_thread(tid);
    uint64_t sp = thread.registers.values[processor->stack_pointer];
    return is_on_own_stack(injector, &thread, sp - processor->red_zone_bytes - size);
}

/* Its tracer has died. On arm64 it may still have a sleep to finish, and the kernel would forget
 * that sleep's deadline when the thread returned from a second injection. */
static bool is_restoring_itself(const struct injector *injector, uint64_t pc)
{
    return native_elf_machine() == EM_AARCH64 &&
           range_contains((struct range){injector->stub, injector_address(injector, stub_end)}, pc);
}

bool injector_suits(const struct injector *injector, pid_t tid)
{
    struct user_regs_struct registers;
    struct stub_frame frame;
    struct thread thread = fetch_thread(tid);
    return registers_get_general(tid, &registers) && stub_make_frame(tid, &registers, 0, &frame) &&
           !is_restoring_itself(injector, stub_pc(&registers)) &&
           !may_be_in_sequence(injector, &thread) &&
           is_on_own_stack(injector, &thread, frame.address);
}

enum seccomp_verdict injector_check_calls(const struct injector *injector, pid_t tid,
                                          const struct injected_call *calls, size_t count)
{
    uint32_t architecture = native_elf_machine() | __AUDIT_ARCH_64BIT | __AUDIT_ARCH_LE;
    enum seccomp_verdict verdict = SECCOMP_ALLOWS;
    for (size_t i = 0; i < count && verdict == SECCOMP_ALLOWS; i++) {
        struct seccomp_data data = {
            (int)calls[i].number, architecture, injector_address(injector, stub_leave), {0}};
        memcpy(data.args, calls[i].arguments, sizeof data.args);
        verdict = seccomp_check(tid, &data);
    }
    return verdict;
}
