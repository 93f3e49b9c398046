#include "recorder/system.h"

long system_call(long number, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth,
                 uint64_t fifth, uint64_t sixth)
{
    register uint64_t x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    register uint64_t x3 __asm__("x3") = fourth, x4 __asm__("x4") = fifth, x5 __asm__("x5") = sixth;
    register long x8 __asm__("x8") = number;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
                     : "memory");
    return (long)x0;
}
