#include "inspector/target/inject/stub.h"

#include <cpuid.h>
#include <signal.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "base/registers_x86_64.h"
#include "inspector/target/registers.h"

#define TEXT_OF(value) #value
#define NUMBER(name) TEXT_OF(name)

struct saved_state {
    uint64_t mask; /* the thread's original signal mask */
    uint8_t data[STUB_DATA_BYTES];
    uint64_t registers[15], flags, pc;
};

_Static_assert(offsetof(struct saved_state, data) == STUB_DATA_OFFSET &&
                   offsetof(struct saved_state, registers) == 56 && STUB_STACK_BYTES == 0x40000 &&
                   STUB_MAPPING_BYTES == 0x50000,
               "the stub hard-codes these numbers");

/* The stub does not return through a signal frame. rt_sigreturn makes the kernel forget the
 * deadline of an interrupted sleep, and the vector state that it accepts varies between kernels. */
// clang-format off
__asm__(".section .rodata\n"
        ".globl stub_start, stub_end, stub_system_call, stub_clone, stub_open, stub_function\n"
        ".globl stub_leave, stub_unblocked, stub_transferred\n"
        "stub_start:\n"
        "stub_clone:\n"
        "    syscall\n"
        "    test %rax, %rax\n"
        "    jnz .Lleave\n"
        "    mov $" NUMBER(SYS_exit) ", %eax\n"
        "    xor %edi, %edi\n"
        "    syscall\n"
        "stub_open:\n"
        "    syscall\n"
        "    mov %rax, %r14\n"
        "    jmp .Lclose\n"
        "stub_function:\n"
        "    syscall\n"
        "    test %rax, %rax\n"
        "    js .Lclose\n"
        "    mov %rsp, %rbx\n"
        "    lea 0x40000(%rax), %rsp\n"
        "    or $-1, %eax\n"
        "    cltd\n"
        "    xsave64 (%rsp)\n"
        "    cld\n"
        "    call *%rbp\n"
        "    mov (%rax), %ecx\n"
        "    push %rax\n"
        "    push %rcx\n"
        "    mov %r12, %rdi\n"
        "    mov %r13, %rsi\n"
        "    .irp name, edx, ecx, r8d, ebp\n"
        "    xor %\\name, %\\name\n"
        "    .endr\n"
        "    call *%r15\n"
        "    pop %rcx\n"
        "    pop %rax\n"
        "    mov %ecx, (%rax)\n"
        "    or $-1, %eax\n"
        "    cltd\n"
        "    xrstor64 (%rsp)\n"
        "    lea -0x40000(%rsp), %rdi\n"
        "    mov %rbx, %rsp\n"
        "    mov $0x50000, %esi\n"
        "    mov $" NUMBER(SYS_munmap) ", %eax\n"
        "    syscall\n"
        ".Lclose:\n"
        "    mov %r14, %rdi\n"
        "    test %edi, %edi\n"
        "    js .Lleave\n"
        "    mov $" NUMBER(SYS_close) ", %eax\n"
        "stub_system_call:\n"
        "    syscall\n"
        "stub_leave:\n"
        ".Lleave:\n"
        "    mov $" NUMBER(SYS_rt_sigprocmask) ", %eax\n"
        "    mov $" NUMBER(SIG_SETMASK) ", %edi\n"
        "    mov %rsp, %rsi\n"
        "    xor %edx, %edx\n"
        "    mov $8, %r10d\n"
        "    syscall\n"
        "stub_unblocked:\n"
        "    add $56, %rsp\n"
        "    .irp name, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    popf\n"
        "    ret $" NUMBER(RED_ZONE_BYTES) "\n"
        "    syscall\n"
        "stub_transferred:\n"
        "    test %rax, %rax\n"
        "    jns .Ladd\n"
        "    xor %eax, %eax\n"
        ".Ladd:\n"
        "    pop %rcx\n"
        "    add %rcx, %rax\n"
        "    .irp name, rdi, rsi, rdx, r10\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    popf\n"
        "    pop %rcx\n"
        "    pop %rsp\n"
        "    jmp *%rcx\n"
        "stub_end:\n"
        ".previous");
// clang-format on

const char *stub_find_obstacle(void)
{
    unsigned features = 0, unused;
    return __get_cpuid(1, &unused, &unused, &features, &unused) && features & bit_OSXSAVE
               ? NULL
               : "this processor lacks the XSAVE instruction, which is needed to save a thread's "
                 "registers";
}

bool stub_make_frame(pid_t tid, const struct user_regs_struct *from, int64_t restart,
                     struct stub_frame *out)
{
    enum { SYSCALL_BYTES = 2 };
    (void)restart;
    uint64_t rax = from->rax, rip = from->rip;
    /* If the tracer dies, nothing restarts the thread's own call, so the frame repeats that call.
     */
    if ((int64_t)from->orig_rax >= 0 && result_is_restart((int64_t)rax)) {
        rax = (int64_t)rax == RESULT_RESTART_BY_KERNEL ? SYS_restart_syscall : from->orig_rax;
        rip -= SYSCALL_BYTES;
    }
    const struct saved_state frame = {.registers = {rax, from->rbx, from->rcx, from->rdx, from->rsi,
                                                    from->rdi, from->rbp, from->r8, from->r9,
                                                    from->r10, from->r11, from->r12, from->r13,
                                                    from->r14, from->r15},
                                      from->eflags,
                                      rip};
    *out = (struct stub_frame){from->rsp - RED_ZONE_BYTES - sizeof frame, sizeof frame,
                               .mask_offset = offsetof(struct saved_state, mask)};
    memcpy(out->bytes, &frame, sizeof frame);
    AUTO_FREE char *status = file_read_text("/proc/%d/status", tid);
    const char *features = proc_field(status, "x86_Thread_features:");
    return !(features && starts_with(features, "shstk"));
}

size_t stub_list_last_calls(pid_t tid, struct injected_call *out)
{
    (void)tid;
    *out = (struct injected_call){SYS_rt_sigprocmask, {SIG_SETMASK, MIN_PAGE_BYTES, 0, 8}};
    return 1;
}

void stub_set_call(struct user_regs_struct *registers, uint64_t entry, uint64_t frame,
                   const struct injected_call *call)
{
    /* With no call in progress, the kernel does not rewind the new pc. */
    registers->orig_rax = UINT64_MAX;
    registers->rip = entry;
    registers->rsp = frame;
    registers->rax = call->number;
    registers->rdi = call->arguments[0];
    registers->rsi = call->arguments[1];
    registers->rdx = call->arguments[2];
    registers->r10 = call->arguments[3];
    registers->r8 = call->arguments[4];
    registers->r9 = call->arguments[5];
}

void stub_set_function(struct user_regs_struct *registers, const struct injected_function *function)
{
    registers->r15 = function->address;
    registers->r12 = function->arguments[0];
    registers->r13 = function->arguments[1];
    registers->r14 = (uint64_t)function->fd;
    registers->rbp = function->errno_function;
}

uint64_t stub_pc(const struct user_regs_struct *registers)
{
    return registers->rip;
}

int64_t stub_result(const struct user_regs_struct *registers)
{
    return (int64_t)registers->rax;
}
