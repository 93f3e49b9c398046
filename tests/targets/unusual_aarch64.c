/* Pointers and frames of the kinds that only arm64 has. Each block has a size of its own. */
#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "scenario.h"

#define TAG(pointer, tag) ((void *)((uintptr_t)(pointer) | (uintptr_t)(tag) << 56))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

/*
 * Each of these takes a negated pointer, and keeps the pointer in one register alone. It counts
 * itself in *ARRIVED, and then waits in a system call or spins.
 */
typedef void keeper(uintptr_t negated, _Atomic long *arrived);
keeper wait_with_d8, wait_with_v20, spin_with_v20, spin_with_z20;
__asm__(".arch_extension sve\n"
        ".arch_extension lse\n"
        ".macro keeper name, move, rest\n"
        ".type \\name, %function\n"
        "\\name: .cfi_startproc\n"
        "    hint 34\n"
        "    neg x0, x0\n"
        "    \\move\n"
        "    mov x0, 1\n"
        "    stadd x0, [x1]\n"
        "1:  \\rest\n"
        "    b 1b\n"
        "    .cfi_endproc\n"
        ".size \\name, . - \\name\n"
        ".endm\n"
        ".macro pause\n"
        "    mov x0, 0; mov x1, 0; mov x2, 0; mov x3, 0; mov x8, 73; svc 0\n"
        ".endm\n"
        ".macro to_far_end\n"
        "    dup z20.d, x0; movi v21.2d, 0; ptrue p0.d, vl2; sel z20.d, p0, z21.d, z20.d\n"
        ".endm\n"
        "keeper wait_with_d8, \"fmov d8, x0\", pause\n"
        "keeper wait_with_v20, \"fmov d20, x0\", pause\n"
        "keeper spin_with_v20, \"fmov v20.d[1], x0\", yield\n"
        "keeper spin_with_z20, to_far_end, yield\n");

struct link {
    struct link *next;
    char payload[1000];
};

void *g_tagged_middle, **g_high;
struct link *g_tagged_list;
_Thread_local _Alignas(256) void *t_aligned;
static volatile int forever = 1;

NOINLINE static uintptr_t allocate_hidden(size_t size)
{
    return -(uintptr_t)memset(malloc(size), 1, size);
}

/* A call leaves copies of the pointer in the registers that it need not preserve. */
void clear_registers(void);
__asm__(".type clear_registers, %function\n"
        "clear_registers: hint 34\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18\n"
        "    mov x\\n, 0\n"
        ".endr\n"
        "    ret\n");

struct task {
    keeper *keep;
    size_t size;
};

NOINLINE static void *keep_block(void *context)
{
    const struct task *task = context;
    uintptr_t negated = allocate_hidden(task->size);
    scrub();
    clear_registers();
    task->keep(negated, &count);
    KEEP_FRAME();
    return NULL;
}

NOINLINE static void leaf(void)
{
    for (__atomic_store_n((long *)&count, count + 1, __ATOMIC_RELAXED); forever;)
        continue;
}

NOINLINE static void *call_leaf(void *unused)
{
    leaf();
    KEEP_FRAME();
    return unused;
}

NOINLINE static void below_generated(void)
{
    count++;
    idle();
}

NOINLINE static void *call_generated(void *code)
{
    ((void (*)(void (*)(void)))code)(below_generated);
    KEEP_FRAME();
    return NULL;
}

NOINLINE static void *keep_in_thread_local(void *unused)
{
    t_aligned = (void *)-allocate_hidden(15000);
    scrub();
    count++;
    idle();
    return unused;
}

static void *generate(const uint32_t *code, size_t size)
{
    char *place =
        mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(place, code, size);
    __builtin___clear_cache(place, place + size);
    return place;
}

static void start_and_wait(void *(*run)(void *), void *value, const char *name)
{
    long before = count;
    start_thread(run, value, name);
    while (count == before)
        usleep(1000);
}

static void hold_by_globals(void)
{
    g_tagged_middle = TAG(-allocate_hidden(16000) + 8000, 0xb4);
    for (int i = 1; i <= 100; i++) {
        struct link *link = calloc(1, sizeof *link);
        link->next = g_tagged_list;
        g_tagged_list = TAG(link, i);
    }
    /* A kernel with 52 bits of address grants this. Any other takes it as a mere hint. */
    g_high = mmap((void *)((uintptr_t)15 << 48), MIB, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    g_high[1] = (void *)-allocate_hidden(17000);
    fact("is_high", (uintptr_t)g_high >> 48 > 0);
}

static void all(void)
{
    enum { HAS_SVE = 1 << 22 };
    /* paciasp; stp x29, x30, [sp, -32]!; mov x29, sp; blr x0; b . */
    static const uint32_t with_record[] = {0xd503233f, 0xa9be7bfd, 0x910003fd, 0xd63f0000,
                                           0x14000000};
    /* stp x19, x30, [sp, -32]!; blr x0; ldp x19, x30, [sp], 32; ret */
    static const uint32_t without_record[] = {0xa9be7bf3, 0xd63f0000, 0xa8c27bf3, 0xd65f03c0};
    static struct task tasks[] = {{wait_with_d8, 11000},
                                  {wait_with_v20, 12000},
                                  {spin_with_v20, 13000},
                                  {spin_with_z20, 14000}};
    bool has_sve = getauxval(AT_HWCAP) & HAS_SVE;
    fact("has_sve", has_sve);
    hold_by_globals();
    start_and_wait(keep_in_thread_local, NULL, "thread-local");
    start_and_wait(call_generated, generate(with_record, sizeof with_record), "with record");
    start_and_wait(call_generated, generate(without_record, sizeof without_record), "without");
    for (size_t i = 0; i < 3U + has_sve; i++)
        start_and_wait(keep_block, &tasks[i], "keeper");
    start_and_wait(call_leaf, NULL, "leaf");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"all", all}, {0}};
    return run_scenario(scenarios, argc, argv);
}
