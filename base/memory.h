/* The target's address space, as everything outside inspector/target sees it. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The smallest page of any processor. Memory is readable in whole pages, and never in the first. */
#define MIN_PAGE_BYTES UINT64_C(4096)

struct memory {
    /* Fills all of OUT, or returns false. Any address and size may be asked for. */
    bool (*read)(const struct memory *memory, uint64_t address, size_t size, void *out);
    /* May be NULL, for memory that is only a file. */
    bool (*is_executable)(const struct memory *memory, uint64_t address);
    uint64_t page_bytes;  /* the target's own page size; 0 for memory that is only a file */
    uint16_t elf_machine; /* the target's processor; may be 0 if it is this machine's */
};

static inline uint16_t native_elf_machine(void)
{
    /* The linker gives this name to the ELF header of whymem, or of the recorder. */
    extern const Elf64_Ehdr own_header __asm__("__ehdr_start")
        __attribute__((visibility("hidden")));
    return own_header.e_machine;
}

static inline uint16_t memory_elf_machine(const struct memory *memory)
{
    return memory->elf_machine ? memory->elf_machine : native_elf_machine();
}

static inline bool memory_read(const struct memory *memory, uint64_t address, size_t size,
                               void *out)
{
    return memory->read(memory, address, size, out);
}

static inline bool memory_read_word(const struct memory *memory, uint64_t address, uint64_t *out)
{
    return memory_read(memory, address, sizeof *out, out);
}

/* The word at ADDRESS, or 0 if it is unreadable. Use it where 0 is not a valid value anyway. */
static inline uint64_t memory_word(const struct memory *memory, uint64_t address)
{
    uint64_t word;
    return memory_read_word(memory, address, &word) ? word : 0;
}

/* Fails unless the string and its NUL fit in CAPACITY bytes. OUT may also get later bytes. */
static inline bool memory_read_string(const struct memory *memory, uint64_t address,
                                      size_t capacity, char *out)
{
    for (size_t done = 0, size; done < capacity; done += size) {
        size = MIN_PAGE_BYTES - (address + done) % MIN_PAGE_BYTES;
        size = size < capacity - done ? size : capacity - done;
        if (!memory_read(memory, address + done, size, out + done))
            return false;
        if (memchr(out + done, 0, size))
            return true;
    }
    return false;
}

#endif
