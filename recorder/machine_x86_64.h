#ifndef RECORDER_MACHINE_X86_64_H
#define RECORDER_MACHINE_X86_64_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

/* The version of the tables that the recorder writes. It sets how wide an address can be. */
#define RECORDER_VERSION 1
#define LARGEST_PAGE_BYTES UINT64_C(4096)

enum {
    RELOCATION_CALL = R_X86_64_JUMP_SLOT,
    RELOCATION_GOT = R_X86_64_GLOB_DAT,
    RELOCATION_WORD = R_X86_64_64,
    RELOCATION_THREAD_LOCAL = R_X86_64_TPOFF64,
};

/* The C library's struct pthread begins at the thread pointer, and ends the thread's mapping. */
enum {
    IS_RECORD_BELOW_POINTER = false,
    OLD_GLIBC_RECORD_BYTES = 0,
    MAX_ABOVE_GLIBC_RECORD = 8192,
    GLIBC_RECORD_ALIGNMENT = 64,
    GLIBC_TID_OFFSET = 720, /* since before 2.17 */
    GLIBC_LEAST_STACK_OFFSET = 0,
    MUSL_LEAST_TID_OFFSET = 48,
};

/* Describes the caller of the function that it is used in: its fp, then the return address. */
#define CALLERS_FRAME ((const uint64_t *)__builtin_frame_address(0))

static inline uint64_t machine_callers_sp(const uint64_t *frame)
{
    return (uintptr_t)(frame + 2);
}

static inline uint64_t machine_plain_pointer(uint64_t pointer)
{
    return pointer;
}

static inline uint64_t machine_plain_return(uint64_t address)
{
    return address;
}

static inline void machine_relax(void)
{
    __builtin_ia32_pause();
}

/* What the loader gives a module's code beside PROT_EXEC. PROPERTIES is the module's note. */
static inline uint64_t machine_code_protection(const uint32_t *properties, uint64_t bytes)
{
    (void)properties, (void)bytes;
    return 0;
}

#endif
