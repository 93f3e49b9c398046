/*
 * registers WAY: its only thread keeps a pattern in every register, the SVE ones too, until
 * SIGUSR1. It then prints "alive", or the first register that has changed, and starts over.
 *
 * WAY is "running", "read", "sleep" or "epoll". A wait must end with EINTR, and only for the
 * signal. Where the processor has BTI, the running loop and the stub's page are guarded.
 */
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct state {
    uint64_t general[29], control, flags, unused;
    uint8_t predicates[16 * 32], vectors[32 * 256];
} before, after;

/* The assembly code reads these. */
__attribute__((used)) static volatile uint64_t is_asked, waits, has_sve;

static void on_signal(int number)
{
    (void)number;
    is_asked = true;
}

// clang-format off
__asm__(".arch_extension sve\n"
        ".macro get name\n"
        "    adrp x30, \\name\n"
        "    ldr x30, [x30, :lo12:\\name]\n"
        ".endm\n"
        ".macro move operation, state\n"
        "    get has_sve\n"
        "    cbz x30, 1f\n"
        "    ldr x30, [sp, \\state]\n"
        "    add x30, x30, 256\n"
        "    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "    \\operation p\\n, [x30, \\n, mul vl]\n"
        "    .endr\n"
        "    add x30, x30, 512\n"
        "    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        "    \\operation z\\n, [x30, \\n, mul vl]\n"
        "    .endr\n"
        "    b 2f\n"
        "1:  ldr x30, [sp, \\state]\n"
        "    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        "    \\operation q\\n, [x30, 768 + 16 * \\n]\n"
        "    .endr\n"
        "2:  ldr x30, [sp, \\state]\n"
        "    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28\n"
        "    \\operation x\\n, [x30, 8 * \\n]\n"
        "    .endr\n"
        ".endm\n"
        ".section .text.guarded, \"ax\"\n"
        ".balign 65536\n"
        ".globl hold\n"
        ".type hold, %function\n"
        "hold:\n"
        "    .cfi_startproc\n"
        "    stp x29, x30, [sp, -176]!\n"
        "    .cfi_def_cfa_offset 176\n"
        "    .cfi_offset x29, -176\n"
        "    .cfi_offset x30, -168\n"
        "    mov x29, sp\n"
        "    stp x0, x1, [sp, 16]\n"
        "    .irp n, 19,20,21,22,23,24,25,26,27,28\n"
        "    str x\\n, [sp, 32 + 8 * (\\n - 19)]\n"
        "    .endr\n"
        "    .irp n, 8,9,10,11,12,13,14,15\n"
        "    str d\\n, [sp, 112 + 8 * (\\n - 8)]\n"
        "    .endr\n"
        "    ldp x2, x3, [x0, 8 * 29]\n"
        "    msr fpcr, x2\n"
        "    msr nzcv, x3\n"
        "    move ldr, 16\n"
        "    get waits\n"
        "    cbz x30, 3f\n"
        "    svc 0\n"
        "    b 5f\n"
        "3:  adr x30, 4f\n"
        "    br x30\n"
        "4:  hint 36\n" /* bti j */
        "    get is_asked\n"
        "    cbz x30, 3b\n"
        "5:  move str, 24\n"
        "    mrs x2, fpcr\n"
        "    mrs x3, nzcv\n"
        "    stp x2, x3, [x30, 8 * 29]\n"
        "    msr fpcr, xzr\n"
        "    .irp n, 19,20,21,22,23,24,25,26,27,28\n"
        "    ldr x\\n, [sp, 32 + 8 * (\\n - 19)]\n"
        "    .endr\n"
        "    .irp n, 8,9,10,11,12,13,14,15\n"
        "    ldr d\\n, [sp, 112 + 8 * (\\n - 8)]\n"
        "    .endr\n"
        "    ldp x29, x30, [sp], 176\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size hold, . - hold\n"
        ".balign 65536\n"
        ".text");
// clang-format on

void hold(const struct state *from, struct state *to);

static void guard_page(uintptr_t address)
{
    mprotect((void *)(address & -(uintptr_t)getpagesize()), 1, PROT_READ | PROT_EXEC | PROT_BTI);
}

/* With pages of 4 KiB, the loader's last page of code holds only its unwind tables. */
static int guard_stubs_page(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (strstr(module->dlpi_name, "/ld-") && getpagesize() == 4096)
        guard_page(module->dlpi_addr + module->dlpi_phdr[0].p_memsz);
    return 0;
}

static void set_call(uint64_t number, uint64_t first, uint64_t second, uint64_t third,
                     uint64_t fourth)
{
    memcpy(before.general, (uint64_t[]){first, second, third, fourth, 0}, sizeof(uint64_t[5]));
    before.general[8] = number;
    waits = true;
}

static void report(size_t vector_bytes)
{
    /* A call's result is in x0, and the kernel may replace its number by restart_syscall's. */
    if (waits && after.general[0] == (uint64_t)-EINTR && is_asked)
        after.general[0] = before.general[0];
    if (waits && after.general[8] == SYS_restart_syscall)
        after.general[8] = before.general[8];
    const uint64_t *expected = (const uint64_t *)&before, *found = (const uint64_t *)&after;
    size_t word = 0;
    while (word < 31 && expected[word] == found[word])
        word++;
    stack_t stack;
    sigaltstack(NULL, &stack);
    is_asked = false;
    if (word < 31)
        dprintf(STDOUT_FILENO, "register %zu has %#lx\n", word, found[word]);
    else if (memcmp(before.vectors, after.vectors, 32 * vector_bytes) != 0 ||
             (has_sve && memcmp(before.predicates, after.predicates, 2 * vector_bytes) != 0))
        dprintf(STDOUT_FILENO, "a vector has changed\n");
    else
        dprintf(STDOUT_FILENO, stack.ss_flags ? "the signal stack is gone\n" : "alive\n");
}

int main(int argc, char **argv)
{
    static const struct timespec for_long = {100000, 0};
    static char signal_stack[1 << 16];
    const char *way = argv[argc - 1];
    struct epoll_event event;
    int fds[2];
    pipe(fds);
    for (size_t i = 0; i < sizeof before; i++)
        ((uint8_t *)&before)[i] = (uint8_t)(i % 251 + 1);
    before.control = 1 << 22; /* round upward */
    before.flags = UINT64_C(0xa) << 28;
    if (strcmp(way, "read") == 0)
        set_call(SYS_read, fds[0], (uintptr_t)&event, 1, 0);
    if (strcmp(way, "sleep") == 0)
        set_call(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, (uintptr_t)&for_long, 0);
    if (strcmp(way, "epoll") == 0)
        set_call(SYS_epoll_pwait, epoll_create1(0), (uintptr_t)&event, 1, -1);
    /* A system call discards the SVE registers. */
    has_sve = !waits && getauxval(AT_HWCAP) & HWCAP_SVE;
    size_t vector_bytes = has_sve ? prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK : 16;
    guard_page((uintptr_t)hold);
    dl_iterate_phdr(guard_stubs_page, NULL);
    sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    dprintf(STDOUT_FILENO, "ready\n");
    for (;;) {
        hold(&before, &after);
        report(vector_bytes);
    }
}
