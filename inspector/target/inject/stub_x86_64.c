#include "inspector/target/inject/stub.h"

#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/registers_x86_64.h"
#include "inspector/target/proc.h"

#define TEXT_OF(value) #value
#define NUMBER(name) TEXT_OF(name)

_Static_assert(offsetof(struct stub_frame, data) == 8 &&
                   offsetof(struct stub_frame, registers) == 56 && STUB_STACK_BYTES == 0x40000 &&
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

static uint64_t stub_size(void)
{
    return (uintptr_t)stub_end - (uintptr_t)stub_start;
}

/* Code is mapped in whole pages, so the last page has padding that belongs to no segment. */
static uint64_t find_padding(const struct memory *memory, const mapping_list *mappings,
                             const struct mapping *first)
{
    struct module module;
    uint64_t place = 0;
    if (!module_init(&module, memory, (struct file_image){0}, first->range.start, 0))
        return 0;
    VECTOR_EACH (segment, &module.segments) {
        uint64_t start =
            align_up(segment->range.end, native_page_bytes()) - align_up(stub_size(), 8);
        const struct mapping *mapping = RANGE_FIND(mappings, start);
        if (segment->executable && start >= segment->range.end && mapping && mapping->executable &&
            !mapping->shared && mapping->inode == first->inode)
            place = start;
    }
    module_deinit(&module);
    return place;
}

uint64_t stub_find_place(const struct memory *memory, const mapping_list *mappings, pid_t tid)
{
    AUTO_FREE char *program = proc_read_executable(tid);
    if (!program)
        return 0;
    /* Use code that is never unloaded. Cores hold all of a changed mapping, so try small ones
     * first. */
    enum { IN_LOADER, IN_LIBC, IN_PROGRAM, IN_VDSO, CHOICES };
    for (int choice = 0; choice < CHOICES; choice++) {
        VECTOR_EACH (mapping, mappings) {
            const char *name = lbasename(mapping->path);
            bool matches[CHOICES] = {starts_with(name, "ld-") && strstr(name, ".so"),
                                     module_is_libc_name(name), strcmp(mapping->path, program) == 0,
                                     strcmp(name, "[vdso]") == 0};
            uint64_t place = matches[choice] && !mapping->file_offset
                                 ? find_padding(memory, mappings, mapping)
                                 : 0;
            if (place)
                return place;
        }
    }
    return 0;
}

/* The stub is never removed: a thread whose tracer has died may still be running it. Two whymems
 * write the same bytes. */
bool stub_install(const struct memory *memory, uint64_t place, pid_t tid)
{
    for (uint64_t at = 0; at < stub_size(); at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, stub_start + at, MIN(sizeof word, stub_size() - at));
        if (memory_word(memory, place + at) != word &&
            ptrace(PTRACE_POKETEXT, tid, place + at, word) != 0)
            return false;
    }
    return true;
}
