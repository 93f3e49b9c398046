/* Pointer authentication puts a signature in the bits of a return address that no address uses. */
#ifndef BASE_SIGNATURE_AARCH64_H
#define BASE_SIGNATURE_AARCH64_H

#include "base/memory.h"

/*
 * The kernel is built with one of a few widths of addresses, and nothing is mapped beyond it. So
 * the widest one that leads to code is right. This needs no NT_ARM_PAC_MASK, which some cores lack.
 */
static inline uint64_t signature_strip(const struct memory *memory, uint64_t address)
{
    static const uint8_t widths[] = {52, 48, 47, 42, 39, 36};
    for (size_t i = 0; memory->is_executable && i < sizeof widths; i++) {
        uint64_t plain = address & ((UINT64_C(1) << widths[i]) - 1);
        if (memory->is_executable(memory, plain))
            return plain;
    }
    return address & ((UINT64_C(1) << 48) - 1);
}

#endif
