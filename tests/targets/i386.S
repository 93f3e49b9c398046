/* A 32-bit program that needs no 32-bit library: it says "ready" and waits. */
    .globl _start
_start:
    mov $4, %eax /* write */
    mov $1, %ebx
    mov $ready, %ecx
    mov $6, %edx
    int $0x80
wait:
    mov $29, %eax /* pause */
    int $0x80
    jmp wait
ready:
    .ascii "ready\n"
