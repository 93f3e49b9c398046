/* churning SEED: changes its memory in every way, by random steps. A call that fails ends it.
 * churning SEED SNAPSHOT: makes as many steps as the first one had made in the snapshot, and
 * compares each byte of its memory with that. Build it with -no-pie. */
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef PAGE
#define PAGE 4096
#endif
enum { SLOTS = 16, MOST_BYTES = 4 << 20, MOST_PAGES = MOST_BYTES / PAGE };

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
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED,
          "mmap");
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
        check(mremap(slot->start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, other->start) !=
                  MAP_FAILED,
              "mremap to another place");
        other->pages = slot->pages;
        slot->pages = 0;
    } else {
        check(mprotect(slot->start, size, PROT_NONE) == 0 &&
                  mprotect(slot->start, size, PROT_READ | PROT_WRITE) == 0,
              "mprotect");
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
                      MADV_DONTNEED) == 0,
              "madvise");
    else if (choice < 50)
        memset(start, (int)(value >> 56), size);
    else if (choice < 51)
        write_in_a_child(start, size);
    else if (choice < 150)
        (void)*(volatile char *)start;
    else if (choice < 350)
        check(write(pipe_ends[1], &value, 8) == 8 && read(pipe_ends[0], start + 64, 8) == 8,
              "read");
    else
        ((uint64_t *)start)[random_below(PAGE / 8)] = value;
}

static void read_snapshot(int fd, uintptr_t address, size_t size, void *out)
{
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    check(pread(fd, &file, sizeof file, 0) == sizeof file, "the snapshot");
    memset(out, 0, size);
    for (size_t i = 0; i < file.e_phnum; i++) {
        pread(fd, &segment, sizeof segment, (off_t)(file.e_phoff + i * sizeof segment));
        uintptr_t start = MAX(address, segment.p_vaddr);
        uintptr_t end = MIN(address + size, segment.p_vaddr + segment.p_filesz);
        if (segment.p_type == PT_LOAD && start < end)
            pread(fd, (char *)out + (start - address), end - start,
                  (off_t)(segment.p_offset + start - segment.p_vaddr));
    }
}

/* The process was stopped within a step, so a byte may be as it was before or after that. */
static void compare(int fd)
{
    static char saved[SLOTS + 1][MOST_BYTES], before[SLOTS + 1][MOST_BYTES];
    struct slot theirs[SLOTS + 1];
    uint64_t wanted, differences = 0, filled = 0;
    read_snapshot(fd, (uintptr_t)&steps, sizeof wanted, &wanted);
    read_snapshot(fd, (uintptr_t)slots, sizeof theirs, theirs);
    for (; steps < wanted; steps++)
        step();
    for (size_t i = 0; i <= SLOTS; i++) {
        read_snapshot(fd, (uintptr_t)theirs[i].start, MOST_BYTES, saved[i]);
        memcpy(before[i], slots[i].start, slots[i].pages * PAGE);
    }
    step();
    for (size_t i = 0; i <= SLOTS; i++) {
        filled += slots[i].pages * PAGE;
        if (memcmp(saved[i], before[i], MOST_BYTES) != 0)
            for (size_t at = 0; at < MOST_BYTES; at++)
                differences +=
                    saved[i][at] != before[i][at] &&
                    saved[i][at] != (at < slots[i].pages * PAGE ? slots[i].start[at] : 0);
    }
    printf("{\"steps\": %lu, \"bytes\": %lu, \"differences\": %lu}\n", wanted, filled, differences);
}

int main(int argc, char **argv)
{
    static char output[256];
    setvbuf(stdout, output, _IOLBF, sizeof output);
    state = strtoull(argv[1], NULL, 10);
    check(pipe(pipe_ends) == 0, "pipe");
    slots[SLOTS].start = (char *)(((uintptr_t)sbrk(0) + PAGE - 1) / PAGE * PAGE);
    for (size_t i = 0; i < SLOTS; i++) {
        slots[i].start = arena + i * 2 * MOST_BYTES;
        map(&slots[i], MOST_PAGES);
        memset(slots[i].start, (int)i + 1, MOST_BYTES);
    }
    if (argc > 2) {
        compare(open(argv[2], O_RDONLY));
        return 0;
    }
    puts("ready");
    for (;; steps++) {
        step();
        if (steps % 8 == 0)
            usleep(100);
    }
}
