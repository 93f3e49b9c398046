/*
 * The program in tests/e2e/format-*.zst. It has no libc and drops its vDSO, so that a snapshot of
 * it holds no code but this. Build it with -g -static -nostdlib, and run it with no environment.
 */
#include <elf.h>
#include <sys/mman.h>
#include <sys/syscall.h>

char *g_pool;

static inline __attribute__((always_inline)) long call(long number, long first, long second,
                                                       long third)
{
    register long flags __asm__("r10") = MAP_PRIVATE | MAP_ANONYMOUS;
    register long offset __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(flags), "r"(offset)
                     : "rcx", "r11", "memory");
    return number;
}

__attribute__((noipa, used)) static void wait_forever(const long *stack)
{
    for (const long *entry = stack + stack[0] + 3; *entry; entry += 2)
        if (*entry == AT_SYSINFO_EHDR)
            call(SYS_munmap, entry[1], 8192, 0);
    g_pool = (char *)call(SYS_mmap, 0, 1 << 20, PROT_READ | PROT_WRITE);
    g_pool[0] = g_pool[8192] = 'x';
    call(SYS_write, 1, (long)"ready\n", 6);
    for (;;)
        call(SYS_pause, 0, 0, 0);
}

__asm__(".globl _start; .type _start, @function; _start: mov %rsp, %rdi; call wait_forever; hlt; "
        ".size _start, . - _start");
