/*
 * A small JIT. main calls "outer", which calls "inner", which calls native code that answers input.
 * With "spin", inner loops instead in a second thread. It prints where its code is.
 */
#include <sys/mman.h>

#include "scenario.h"

enum { SLOT = 64 };

typedef void generated(void (*next)(void), void (*last)(void));

/* push %rbp; mov %rsp, %rbp; sub $32, %rsp; mov %rdi, %rax; mov %rsi, %rdi; call *%rax; leave; ret
 */
static const char calling[] =
    "\x55\x48\x89\xe5\x48\x83\xec\x20\x48\x89\xf8\x48\x89\xf7\xff\xd0\xc9\xc3";
/* push %rbp; mov %rsp, %rbp; push %rbx; jmp . */
static const char spinning[] = "\x55\x48\x89\xe5\x53\xeb\xfe";
/* xor %ebp, %ebp; push %rbx; call *%rdi; ud2 */
static const char frameless[] = "\x31\xed\x53\xff\xd7\x0f\x0b";

static char *code;

NOINLINE static void called_back(void)
{
    answer();
    __asm__ volatile("");
}

NOINLINE static void enter(const char *second, size_t size)
{
    memcpy(code + SLOT, second, size);
    ((generated *)code)((void (*)(void))(code + SLOT), called_back);
    __asm__ volatile("");
}

static void *spin(void *unused)
{
    enter(spinning, sizeof spinning);
    return unused;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, calling, sizeof calling);
    fact("outer", (uintptr_t)code);
    fact("inner", (uintptr_t)code + SLOT);
    if (strcmp(mode, "spin") == 0) {
        start_thread(spin, NULL, "spinning");
        answer();
    }
    if (strcmp(mode, "frameless") == 0)
        enter(frameless, sizeof frameless);
    enter(calling, sizeof calling);
    return 0;
}
