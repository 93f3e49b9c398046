#include <elf.h>

#include "base/processor.h"
#include "base/registers_x86_64.h"

static const char *const names[] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
                                    "r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip"};

const struct processor processor_x86_64 = {
    .name = "x86-64",
    .elf_machine = EM_X86_64,
    /* Five levels of page tables allow more, but only for a program that asks. */
    .address_bits = 52,
    .register_count = REGISTER_COUNT,
    .register_names = names,
    .stack_pointer = REGISTER_SP,
    .program_counter = REGISTER_PC,
    .frame_pointer = REGISTER_FP,
    .return_address = REGISTER_PC,
    .first_argument = REGISTER_RDI,
    .second_argument = REGISTER_RSI,
    .preserved_registers = REGISTERS_PRESERVED,
    .red_zone_bytes = RED_ZONE_BYTES,
    .has_locals_below_pointer = true,
    .glibc_header_bytes = 704,
    .glibc_loader = "/lib64/ld-linux-x86-64.so.2",
    .data_relocation = R_X86_64_GLOB_DAT,
};
