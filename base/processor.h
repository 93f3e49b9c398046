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

#include "base/memory.h"

/* The most general registers that any processor in the list has. */
enum { MAX_REGISTERS = 33 };

/* A thread's general registers, numbered as DWARF numbers them. */
struct registers {
    uint64_t values[MAX_REGISTERS];
    uint64_t known; /* one bit for each */
};

struct processor {
    const char *name;
    uint16_t elf_machine;
    unsigned address_bits; /* no address of a process is wider */
    uint64_t tag_bits;     /* the processor ignores these when it follows a pointer */

    unsigned register_count;
    const char *const *register_names;
    unsigned stack_pointer, program_counter, frame_pointer, first_argument, second_argument;
    unsigned return_address;      /* the link register, or the program counter if there is none */
    uint64_t preserved_registers; /* those that keep their value across a call; one bit for each */
    uint64_t red_zone_bytes;      /* a function may keep data this far below the stack pointer */
    /* For processor_return_address. NULL if the processor signs none. */
    uint64_t (*strip_signature)(const struct memory *memory, uint64_t address);

    /* The program's thread-locals end at the thread pointer, or begin this far above it. The C
     * library's record of the thread is on the other side of that pointer. */
    bool has_locals_below_pointer;
    uint64_t locals_offset;

    uint64_t glibc_header_bytes; /* the first part of that record, which differs by processor */
    const char *glibc_loader;    /* the path that the ABI gives it */
    uint32_t data_relocation;    /* the number of GLOB_DAT */
};

/* NULL if whymem does not know this ELF machine number. */
const struct processor *processor_find(unsigned elf_machine);

/* The one that whymem runs on, and so that of any running target. */
const struct processor *processor_native(void);

static inline const struct processor *processor_of(const struct memory *memory)
{
    return processor_find(memory_elf_machine(memory));
}

static inline bool processor_has_link_register(const struct processor *processor)
{
    return processor->return_address != processor->program_counter;
}

/* Makes a plain address of a saved return address. */
static inline uint64_t processor_return_address(const struct memory *memory, uint64_t saved)
{
    const struct processor *processor = processor_of(memory);
    return processor->strip_signature ? processor->strip_signature(memory, saved) : saved;
}

static inline uint64_t processor_untag(const struct processor *processor, uint64_t pointer)
{
    return pointer & ~processor->tag_bits;
}

static inline uint64_t processor_address_limit(const struct processor *processor)
{
    return UINT64_C(1) << processor->address_bits;
}

/* Where the program's SIZE bytes of thread-locals begin. */
static inline uint64_t processor_locals_start(const struct processor *processor,
                                              uint64_t thread_pointer, uint64_t size,
                                              uint64_t alignment)
{
    if (processor->has_locals_below_pointer)
        return size < thread_pointer ? thread_pointer - size : 0;
    return thread_pointer +
           (alignment > processor->locals_offset ? alignment : processor->locals_offset);
}

/* The mask of the first COUNT registers. */
static inline uint64_t registers_all(unsigned count)
{
    return (UINT64_C(1) << count) - 1;
}

static inline bool registers_known(const struct registers *registers, unsigned number)
{
    return number < MAX_REGISTERS && (registers->known >> number) & 1;
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

static inline void registers_forget(struct registers *registers, unsigned number)
{
    registers->values[number] = 0;
    registers->known &= ~(UINT64_C(1) << number);
}

#endif
