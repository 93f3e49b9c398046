#include "recorder/system.h"

long system_call(long number, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth,
                 uint64_t fifth, uint64_t sixth)
{
    register uint64_t r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth,
                          r9 __asm__("r9") = sixth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}
