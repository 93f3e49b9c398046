/* The instruction decoder, against objdump on all of the C library. */
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <stdio.h>

#include "unwind/instruction_x86_64.h"

struct code {
    struct memory memory;
    uint8_t bytes[16];
};

static bool read_code(const struct memory *memory, uint64_t address, size_t size, void *out)
{
    const struct code *code = (const struct code *)memory;
    return address + size <= sizeof code->bytes && memcpy(out, code->bytes + address, size);
}

TEST(lengths_agree_with_objdump)
{
    Dl_info libc;
    assert_true(dladdr(stdout, &libc));
    AUTO_FREE char *command =
        format_text("objdump -d --insn-width=15 -j .text '%s'", libc.dli_fname);
    FILE *listing = popen(command, "r");
    size_t checked = 0;
    /* Lines are "address:<tab>bytes<tab>instruction". objdump joins fwait to what follows it. */
    for (char line[512], *next, *end; fgets(line, sizeof line, listing);) {
        struct code code = {{.read = read_code}, {0}};
        struct instruction instruction;
        unsigned length = 0;
        if (!(next = strchr(line, '\t')) || !(end = strchr(next + 1, '\t')) || strstr(end, "(bad)"))
            continue;
        for (*end = '\0'; code.bytes[length] = (uint8_t)strtoul(next, &end, 16), end != next;
             next = end)
            length++;
        if (code.bytes[0] == 0x9b)
            continue;
        if (!instruction_decode(&code.memory, 0, &instruction) || instruction.length != length)
            fail_msg("%s", line);
        checked++;
    }
    assert_int_equal(pclose(listing), 0);
    assert_true(checked > 100000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(lengths_agree_with_objdump)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
