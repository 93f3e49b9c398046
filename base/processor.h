/*
 * What whymem needs to know of the target's processor. A snapshot carries its own copy of this
 * table, so nothing that reads a snapshot depends on the machine that whymem runs on.
 *
 * To add a processor, fill in this table in processor_NAME.c and add it to the list in processor.c.
 * That is enough for the ledger, the heap and owners. docs/architecture.md lists the files that
 * cores, stacks and injection need besides.
 */
#ifndef BASE_PROCESSOR_H
#define BASE_PROCESSOR_H

#include <stdbool.h>
#include <stdint.h>

/* The most general registers that any processor in the list has. */
enum { MAX_REGISTERS = 17 };

/* A thread's general registers, numbered as DWARF numbers them. */
struct registers {
    uint64_t values[MAX_REGISTERS];
    uint32_t known; /* one bit for each */
};

struct processor {
    uint16_t elf_machine;
    unsigned address_bits; /* no address of a process is wider */

    unsigned register_count;
    const char *const *register_names;
    unsigned stack_pointer, program_counter, first_argument, second_argument;
    uint32_t preserved_registers; /* those that keep their value across a call; one bit for each */
    uint64_t red_zone_bytes;      /* a function may keep data this far below the stack pointer */

    /* The program's thread-locals end at the thread pointer, or begin this far above it. */
    bool has_locals_below_pointer;
    uint64_t locals_offset;
};

/* NULL if whymem does not know this ELF machine number. */
const struct processor *processor_find(unsigned elf_machine);

/* The one that whymem runs on, and so that of any running target. */
const struct processor *processor_native(void);

static inline uint64_t processor_address_limit(const struct processor *processor)
{
    return UINT64_C(1) << processor->address_bits;
}

/* Where SIZE bytes of static thread-locals begin. */
static inline uint64_t processor_locals_start(const struct processor *processor,
                                              uint64_t thread_pointer, uint64_t size)
{
    if (!processor->has_locals_below_pointer)
        return thread_pointer + processor->locals_offset;
    return size < thread_pointer ? thread_pointer - size : 0;
}

static inline bool registers_known(const struct registers *registers, unsigned number)
{
    return number < MAX_REGISTERS && (registers->known >> number) & 1;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= 1U << number;
}

static inline void registers_forget(struct registers *registers, unsigned number)
{
    registers->values[number] = 0;
    registers->known &= ~(1U << number);
}

#endif
