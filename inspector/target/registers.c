#include "inspector/target/registers.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

extern const struct register_form register_form_x86_64, register_form_aarch64;

const struct register_form *register_form_of(const struct processor *processor)
{
    static const struct register_form *const forms[] = {&register_form_x86_64,
                                                        &register_form_aarch64};
    size_t index = 0;
    while (forms[index]->processor != processor && index + 1 < ARRAY_SIZE(forms))
        index++;
    return forms[index];
}

void registers_settle(const struct memory *memory, struct thread *thread)
{
    const struct register_form *form = register_form_of(processor_of(memory));
    if (form->settle)
        form->settle(memory, thread);
}

struct traced_memory {
    struct memory memory;
    pid_t tid;
};

/* Reads within one aligned word. */
static bool peek(const struct memory *memory, uint64_t address, size_t size, void *out)
{
    errno = 0;
    long word = ptrace(PTRACE_PEEKTEXT, ((const struct traced_memory *)memory)->tid,
                       align_down(address, 8), NULL);
    return !errno && address % 8 + size <= sizeof word &&
           memcpy(out, (const uint8_t *)&word + address % 8, size);
}

size_t registers_get_set(pid_t tid, uint32_t type, void *out, size_t size)
{
    struct iovec area = {out, size};
    return ptrace(PTRACE_GETREGSET, tid, (long)type, &area) == 0 ? area.iov_len : 0;
}

bool registers_set_set(pid_t tid, uint32_t type, const void *bytes, size_t size)
{
    return ptrace(PTRACE_SETREGSET, tid, (long)type, &(struct iovec){(void *)bytes, size}) == 0;
}

void registers_fetch(struct thread *thread)
{
    enum { LARGEST_SET = 16 + 32 * 256 };
    const struct register_form *form = register_form_of(processor_native());
    uint8_t bytes[LARGEST_SET];
    if (registers_get_set(thread->tid, NT_PRSTATUS, bytes, form->general_bytes) !=
        form->general_bytes)
        return;
    form->take_general(thread, bytes);
    registers_settle(&(struct traced_memory){{.read = peek}, thread->tid}.memory, thread);
    for (const struct register_set *set = form->sets; set < form->sets + MAX_REGISTER_SETS; set++) {
        if (!set->bytes || (thread->in_syscall && !set->is_live_in_syscall))
            continue;
        size_t size =
            registers_get_set(thread->tid, set->type, bytes, MIN(set->bytes, sizeof bytes));
        form->take_set(thread, set->type, (struct file_image){bytes, size});
    }
}
