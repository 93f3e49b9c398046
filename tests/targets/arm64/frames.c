/*
 * Allocates below frames of each shape that arm64 has. A line of input names a case, and is
 * answered with the bytes that the case has allocated. Compile it with -fno-optimize-sibling-calls.
 */
#include <signal.h>
#include <sys/time.h>

#include "../scenario.h"

static void *volatile g_kept;
static volatile sig_atomic_t has_allocated;

NOINLINE static size_t allocate(size_t size)
{
    g_kept = malloc(size);
    return size;
}

NOINLINE static size_t large_frame(void)
{
    char room[300000];
    wipe(room, sizeof room);
    return allocate(1001);
}

NOINLINE static size_t sized_frame(void)
{
    wipe(__builtin_alloca(strlen(argument) + 100), 100);
    return allocate(1002);
}

static void on_alarm(int number)
{
    (void)number;
    has_allocated = allocate(1003) > 0;
}

/* Its return address is only in the link register. */
NOINLINE static void leaf(void)
{
    while (!has_allocated)
        continue;
}

NOINLINE static size_t signal_in_leaf(void)
{
    signal(SIGVTALRM, on_alarm);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 50000}}, NULL);
    leaf();
    return 1003;
}

/* It has no unwind table, and its frame does not end at its frame record. */
size_t call_without_table(size_t size, size_t (*function)(size_t));
__asm__(".globl call_without_table\n"
        ".type call_without_table, %function\n"
        "call_without_table:\n"
        "    stp x29, x30, [sp, -96]!\n"
        "    mov x29, sp\n"
        "    blr x1\n"
        "    ldp x29, x30, [sp], 96\n"
        "    ret\n"
        ".size call_without_table, . - call_without_table");

NOINLINE static size_t no_table(void)
{
    /* The later rounds find the stack in the recorder's memo. */
    size_t size = 0;
    for (volatile int round = 0; round < 3; round++)
        size += call_without_table(1004, allocate);
    return size;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        size_t (*run)(void);
    } cases[] = {{"large_frame\n", large_frame},
                 {"sized_frame\n", sized_frame},
                 {"signal_in_leaf\n", signal_in_leaf},
                 {"no_table\n", no_table}};
    argument = argv[argc - 1];
    dprintf(STDOUT_FILENO, "ready\n");
    for (char line[64]; fgets(line, sizeof line, stdin);)
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
            if (strcmp(line, cases[i].name) == 0)
                dprintf(STDOUT_FILENO, "%zu\n", cases[i].run());
    return 0;
}
