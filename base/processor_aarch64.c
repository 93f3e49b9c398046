#include <elf.h>

#include "base/processor.h"
#include "base/registers_aarch64.h"
#include "base/signature_aarch64.h"

static const char *const names[] = {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",
                                    "x9",  "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
                                    "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
                                    "x27", "x28", "x29", "x30", "sp",  "pc"};

const struct processor processor_aarch64 = {
    .name = "arm64",
    .elf_machine = EM_AARCH64,
    /* A program gets addresses of more than 48 bits only if it asks for them. */
    .address_bits = 52,
    .tag_bits = UINT64_C(0xff) << 56,
    .register_count = REGISTER_COUNT,
    .register_names = names,
    .stack_pointer = REGISTER_SP,
    .program_counter = REGISTER_PC,
    .frame_pointer = REGISTER_FP,
    .return_address = REGISTER_LR,
    .first_argument = REGISTER_X0,
    .second_argument = REGISTER_X1,
    .preserved_registers = REGISTERS_PRESERVED,
    .red_zone_bytes = RED_ZONE_BYTES,
    .strip_signature = signature_strip,
    .locals_offset = 16,
    .glibc_header_bytes = 192,
    .glibc_loader = "/lib/ld-linux-aarch64.so.1",
    .data_relocation = R_AARCH64_GLOB_DAT,
};
