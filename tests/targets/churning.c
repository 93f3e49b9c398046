/* Changes its memory in every way, by steps that follow from the seed in its first argument.
 * With a second argument it makes only that many steps, and one more for each line of input. So a
 * second process can show what the first one's memory was at any step. A call that fails ends it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, SLOTS = 24, MOST_PAGES = 1024, STRIDE = 2 * MOST_PAGES * PAGE };

/* The last slot is the end of the brk heap. The others are mappings with gaps between them. */
static struct slot {
    char *start;
    size_t pages;
} slots[SLOTS + 1];
static char *const arena = (char *)0x2000000000;
static volatile uint64_t steps;
static uint64_t state;
static int pipe_ends[2];

static uint64_t random_below(uint64_t limit)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 24) % limit;
}

static void check(int has_worked, const char *call)
{
    if (has_worked)
        return;
    perror(call);
    exit(1);
}

static void map(struct slot *slot, size_t pages)
{
    check(mmap(slot->start, pages * PAGE, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED, "mmap");
    slot->pages = pages;
    if (random_below(3) == 0)
        madvise(slot->start, pages * PAGE, MADV_HUGEPAGE);
}

static void change_mapping(struct slot *slot)
{
    struct slot *other = &slots[random_below(SLOTS)];
    size_t pages = 1 + random_below(MOST_PAGES), size = slot->pages * PAGE;
    uint64_t choice = random_below(6);
    if (slot == &slots[SLOTS]) {
        check(brk(slot->start + pages * PAGE) == 0, "brk");
        slot->pages = pages;
    } else if (!slot->pages || choice == 0) {
        map(slot, slot->pages ? slot->pages : pages);
    } else if (choice == 1) {
        check(munmap(slot->start, size) == 0, "munmap");
        slot->pages = 0;
    } else if (choice == 2) {
        check(mremap(slot->start, size, pages * PAGE, 0) != MAP_FAILED, "mremap");
        slot->pages = pages;
    } else if (other != slot && other->pages <= slot->pages) {
        check(mremap(slot->start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, other->start) != MAP_FAILED,
              "mremap to another place");
        other->pages = slot->pages;
        slot->pages = 0;
    } else {
        check(mprotect(slot->start, size, PROT_NONE) == 0 &&
                  mprotect(slot->start, size, PROT_READ | PROT_WRITE) == 0, "mprotect");
    }
}

static void write_in_a_child(char *start, size_t size)
{
    pid_t child = fork();
    if (!child) {
        memset(start, 0xc1, size);
        _exit(0);
    }
    check(waitpid(child, NULL, 0) == child, "fork");
}

static void step(void)
{
    struct slot *slot = &slots[random_below(SLOTS + 1)];
    uint64_t choice = random_below(1000), value = state;
    if (!slot->pages || choice < 12) {
        change_mapping(slot);
        return;
    }
    size_t first = random_below(slot->pages), size = (1 + random_below(slot->pages - first)) * PAGE;
    char *start = slot->start + first * PAGE;
    if (choice < 20)
        check(madvise(choice < 14 ? slot->start : start, choice < 14 ? slot->pages * PAGE : size,
                      MADV_DONTNEED) == 0, "madvise");
    else if (choice < 50)
        memset(start, (int)(value >> 56), size);
    else if (choice < 51)
        write_in_a_child(start, size);
    else if (choice < 150)
        (void)*(volatile char *)start;
    else if (choice < 350)
        check(write(pipe_ends[1], &value, 8) == 8 && read(pipe_ends[0], start + 64, 8) == 8, "read");
    else
        ((uint64_t *)start)[random_below(PAGE / 8)] = value;
}

int main(int argc, char **argv)
{
    static char input[64], output[256];
    setvbuf(stdin, input, _IOLBF, sizeof input);
    setvbuf(stdout, output, _IOLBF, sizeof output);
    state = strtoull(argv[1], NULL, 10);
    check(pipe(pipe_ends) == 0, "pipe");
    slots[SLOTS].start = (char *)(((uintptr_t)sbrk(0) + PAGE - 1) / PAGE * PAGE);
    for (size_t i = 0; i < SLOTS; i++) {
        slots[i].start = arena + i * STRIDE;
        map(&slots[i], MOST_PAGES);
        memset(slots[i].start, (int)i + 1, (size_t)MOST_PAGES * PAGE);
    }
    for (uint64_t wanted = argc > 2 ? strtoull(argv[2], NULL, 10) : 0; steps < wanted; steps++)
        step();
    printf("{\"steps\": %lu, \"ranges\": [[%lu, %d], [%lu, %d]]}\n", (uintptr_t)&steps,
           (uintptr_t)arena, SLOTS * STRIDE, (uintptr_t)slots[SLOTS].start, MOST_PAGES * PAGE);
    for (; argc == 2 || getchar() != EOF; steps++) {
        step();
        if (argc > 2)
            puts("done");
        else if (steps % 8 == 0)
            usleep(100);
    }
    return 0;
}
