#ifndef RECORDER_MACHINE_AARCH64_H
#define RECORDER_MACHINE_AARCH64_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/auxv.h>

/* The version of the tables that the recorder writes. It sets how wide an address can be. */
#define RECORDER_VERSION 2
#define LARGEST_PAGE_BYTES UINT64_C(65536)

enum {
    RELOCATION_CALL = R_AARCH64_JUMP_SLOT,
    RELOCATION_GOT = R_AARCH64_GLOB_DAT,
    RELOCATION_WORD = R_AARCH64_ABS64,
    RELOCATION_THREAD_LOCAL = R_AARCH64_TLS_TPREL,
};

/* The C library's struct pthread ends at the thread pointer. The thread-locals lie above it. */
enum {
    IS_RECORD_BELOW_POINTER = true,
    OLD_GLIBC_RECORD_BYTES = 1776, /* up to 2.27 */
    MAX_ABOVE_GLIBC_RECORD = 64 << 20,
    GLIBC_RECORD_ALIGNMENT = 16,
    GLIBC_TID_OFFSET = 208,
    GLIBC_LEAST_STACK_OFFSET = 1024, /* before it, a list's link and the tid look like a stack */
    MUSL_LEAST_TID_OFFSET = 32,
};

/* Describes the caller of the function that it is used in: its fp, the return address, its sp. */
#define CALLERS_FRAME                                                  \
    ((const uint64_t[]){*(const uint64_t *)__builtin_frame_address(0), \
                        (uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa()})

static inline uint64_t machine_callers_sp(const uint64_t *frame)
{
    return frame[2];
}

/* The processor ignores a pointer's top byte, and an allocator may keep a tag there. */
static inline uint64_t machine_plain_pointer(uint64_t pointer)
{
    return pointer << 8 >> 8;
}

/* Removes the signature with xpaclri, which does nothing without pointer authentication. */
static inline uint64_t machine_plain_return(uint64_t address)
{
    register uint64_t link __asm__("x30") = address;
    __asm__("hint 7" : "+r"(link));
    return link;
}

/* Most cores ignore `yield`, but this makes them wait a little. */
static inline void machine_relax(void)
{
    __asm__ volatile("isb" ::: "memory");
}

/* What the loader gives a module's code beside PROT_EXEC. PROPERTIES is the module's note. */
static inline uint64_t machine_code_protection(const uint32_t *properties, uint64_t bytes)
{
    enum { FIRST_PROPERTY = 4, HAS_LANDING_PADS = 1, CAN_GUARD_PAGES = 1 << 17, GUARDED = 0x10 };
    const uint32_t features = 0xc0000000;
    /* Each property has a type, a size, and a value that is padded to 8 bytes. */
    for (uint64_t i = FIRST_PROPERTY; i + 2 < bytes / 4;
         i += 2 + (properties[i + 1] + UINT64_C(7)) / 8 * 2)
        if (properties[i] == features && properties[i + 2] & HAS_LANDING_PADS)
            return getauxval(AT_HWCAP2) & CAN_GUARD_PAGES ? GUARDED : 0;
    return 0;
}

#endif
