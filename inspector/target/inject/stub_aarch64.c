#include "inspector/target/inject/stub_aarch64.h"

#include <signal.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "inspector/target/inject/stub.h"
#include "inspector/target/registers.h"

#define TEXT_OF(value) #value
#define NUMBER(name) TEXT_OF(name)

/* Newer than the headers of some systems. */
enum { SET_SVE = 0x405, SET_STREAMING_SVE = 0x40b, SET_MATRIX = 0x40c, SET_SHADOW_STACK = 0x410 };
enum { VECTORS_MAGIC = 0x46508001, LONG_VECTORS_MAGIC = 0x53564501 };

/* The kernel's signal frame. The stub keeps its own words where the siginfo_t would be. */
struct signal_frame {
    uint64_t done;
    uint8_t data[STUB_DATA_BYTES];
    uint64_t resumes_sleep, unused[8];

    uint64_t flags, link;
    stack_t signal_stack;
    uint64_t mask, more_masks[16], fault_address;
    struct user_regs_struct general;
    _Alignas(16) uint32_t vectors_magic;
    uint32_t vectors_size, status, control;
    uint8_t vectors[32][16];
    /* The SVE registers follow this header. A magic number of 0 ends the frame. */
    struct long_vectors {
        uint32_t magic, size;
        uint16_t vector_bytes, unused[3];
    } long_vectors;
};

/* How ptrace begins the SVE registers and SME's matrix. */
struct set_header {
    uint32_t size, max_size;
    uint16_t vector_bytes, max_vector_bytes, has_long_vectors : 1, reserved;
};

_Static_assert(offsetof(struct signal_frame, done) == STUB_DONE_OFFSET &&
                   offsetof(struct signal_frame, data) == STUB_DATA_OFFSET &&
                   offsetof(struct signal_frame, resumes_sleep) == 56 &&
                   offsetof(struct signal_frame, mask) == 168 &&
                   offsetof(struct signal_frame, general) == 312 &&
                   offsetof(struct signal_frame, status) == 600 &&
                   offsetof(struct signal_frame, vectors) == 608 && STUB_STACK_BYTES == 0x40000 &&
                   STUB_MAPPING_BYTES == 0x50000,
               "the stub hard-codes these numbers");

/*
 * No jump can restore all registers, so the stub returns through a signal frame. That also restores
 * the SVE registers, which any system call discards. But rt_sigreturn makes the kernel forget the
 * deadline of an interrupted sleep, so a thread whose tracer has died first finishes its sleep
 * here.
 *
 * The tracer enters the stub by setting the pc, and the stub's own jumps are direct. So it needs no
 * landing pads on a guarded page.
 */
// clang-format off
__asm__(".section .rodata\n"
        ".balign 4\n"
        ".globl stub_start, stub_end, stub_system_call, stub_clone, stub_open, stub_function\n"
        ".globl stub_leave, stub_handed_over, stub_unblocked\n"
        ".globl stub_transferred, stub_transferred_to_libc\n"
        ".macro system_call number\n"
        "    mov x8, \\number\n"
        "    svc 0\n"
        ".endm\n"
        ".macro add_done\n"
        "    bic x0, x0, x0, asr 63\n"
        "    ldr x1, [sp]\n"
        "    add x0, x0, x1\n"
        ".endm\n"
        "stub_start:\n"
        "stub_clone:\n"
        "    svc 0\n"
        "    cbnz x0, .Lleave\n"
        "    system_call " NUMBER(SYS_exit) "\n"
        "stub_open:\n"
        "    svc 0\n"
        "    mov x24, x0\n"
        "    b .Lclose\n"
        "stub_function:\n"
        "    svc 0\n"
        "    tbnz x0, 63, .Lclose\n"
        "    mov x19, sp\n"
        "    add sp, x0, 0x40000\n"
        "    mov x29, 0\n"
        "    blr x23\n"
        "    mov x25, x0\n"
        "    ldr w26, [x25]\n"
        "    mov x0, x21\n"
        "    mov x1, x22\n"
        "    .irp name, x2, x3, x4\n"
        "    mov \\name, 0\n"
        "    .endr\n"
        "    blr x20\n"
        "    str w26, [x25]\n"
        "    add x0, x19, 600\n"
        "    ldp w1, w2, [x0], 8\n"
        "    msr fpsr, x1\n"
        "    msr fpcr, x2\n"
        "    ld1 {v0.16b-v3.16b}, [x0], 64\n"
        "    ld1 {v4.16b-v7.16b}, [x0], 64\n"
        "    ld1 {v8.16b-v11.16b}, [x0], 64\n"
        "    ld1 {v12.16b-v15.16b}, [x0], 64\n"
        "    ld1 {v16.16b-v19.16b}, [x0], 64\n"
        "    ld1 {v20.16b-v23.16b}, [x0], 64\n"
        "    ld1 {v24.16b-v27.16b}, [x0], 64\n"
        "    ld1 {v28.16b-v31.16b}, [x0]\n"
        "    sub x0, sp, 0x40000\n"
        "    mov sp, x19\n"
        "    mov x1, 0x50000\n"
        "    system_call " NUMBER(SYS_munmap) "\n"
        ".Lclose:\n"
        "    tbnz w24, 31, .Lleave\n"
        "    mov x0, x24\n"
        "    mov x8, " NUMBER(SYS_close) "\n"
        "stub_system_call:\n"
        "    svc 0\n"
        "stub_leave:\n"
        ".Lleave:\n"
        "    ldr x0, [sp, 312]\n"
        "    ldr x7, [sp, 312 + 8 * 7]\n"
        "    mov x1, 0\n"
        "    mov x2, 0\n"
        "    mov x3, 8\n"
        "    system_call " NUMBER(SYS_rt_sigprocmask) "\n"
        "stub_handed_over:\n"
        "    ldr x0, [sp, 56]\n"
        "    cbz x0, .Lreturn\n"
        "    mov x0, " NUMBER(SIG_SETMASK) "\n"
        "    add x1, sp, 168\n"
        "    svc 0\n"
        "    system_call " NUMBER(SYS_restart_syscall) "\n"
        "    b .Lresult\n"
        "    svc 0\n"
        "stub_transferred:\n"
        "    add_done\n"
        ".Lresult:\n"
        "    str x0, [sp, 312]\n"
        ".Lreturn:\n"
        "    system_call " NUMBER(SYS_rt_sigreturn) "\n"
        "stub_unblocked:\n"
        "    svc 0\n"
        "stub_transferred_to_libc:\n"
        "    add_done\n"
        "    ldp x1, x2, [sp, 312 + 8]\n"
        "    ldr x3, [sp, 312 + 8 * 3]\n"
        "    ldr x17, [sp, 312 + 8 * 32]\n"
        "    ldr x16, [sp, 312 + 8 * 31]\n"
        "    mov sp, x16\n"
        "    ret x17\n"
        "stub_end:\n"
        ".previous");
// clang-format on

const char *stub_find_obstacle(void)
{
    return NULL;
}

/* A set that the kernel or the processor lacks is not in use. */
static bool has_unsupported_state(pid_t tid)
{
    struct set_header streaming = {0}, matrix = {0};
    uint64_t shadow_stack[3] = {0};
    registers_get_set(tid, SET_STREAMING_SVE, &streaming, sizeof streaming);
    registers_get_set(tid, SET_MATRIX, &matrix, sizeof matrix);
    registers_get_set(tid, SET_SHADOW_STACK, shadow_stack, sizeof shadow_stack);
    return streaming.has_long_vectors || matrix.size > sizeof matrix || shadow_stack[0] & 1;
}

/* ptrace and a signal frame have the same layout after their headers, which have the same size. */
static bool add_long_vectors(pid_t tid, struct stub_frame *frame)
{
    uint8_t *place = frame->bytes + offsetof(struct signal_frame, long_vectors);
    struct set_header header = {0};
    registers_get_set(tid, SET_SVE, &header, sizeof header);
    if (!header.has_long_vectors)
        return true;
    /* There are 32 vectors, and 17 predicates with a bit for each byte of a vector. */
    size_t vector = header.vector_bytes;
    size_t size = align_up(sizeof header + 32 * vector + 17 * vector / 8, 16);
    frame->size += size;
    if (frame->size > sizeof frame->bytes || registers_get_set(tid, SET_SVE, place, size) != size)
        return false;
    memcpy(place, &(struct long_vectors){LONG_VECTORS_MAGIC, (uint32_t)size, (uint16_t)vector, {0}},
           sizeof(struct long_vectors));
    return true;
}

bool stub_make_frame(pid_t tid, const struct user_regs_struct *from, int64_t restart,
                     struct stub_frame *out)
{
    struct user_fpsimd_struct vectors;
    if (has_unsupported_state(tid) ||
        registers_get_set(tid, NT_PRFPREG, &vectors, sizeof vectors) != sizeof vectors)
        return false;
    /* rt_sigreturn leaves the thread's signal stack alone if these flags are invalid. */
    struct signal_frame frame = {.resumes_sleep = restart == RESULT_RESTART_BY_KERNEL,
                                 .signal_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
                                 .general = *from,
                                 .vectors_magic = VECTORS_MAGIC,
                                 .vectors_size = offsetof(struct signal_frame, long_vectors) -
                                                 offsetof(struct signal_frame, vectors_magic),
                                 .status = vectors.fpsr,
                                 .control = vectors.fpcr};
    memcpy(frame.vectors, vectors.vregs, sizeof frame.vectors);
    frame.general.pc += frame.resumes_sleep ? STUB_INSTRUCTION_BYTES : 0;
    *out = (struct stub_frame){.size = sizeof frame,
                               .mask_offset = offsetof(struct signal_frame, mask)};
    memcpy(out->bytes, &frame, sizeof frame);
    bool fits = add_long_vectors(tid, out);
    out->address = align_down(from->sp - STUB_SPARED_BYTES - out->size, 16);
    return fits;
}

size_t stub_list_last_calls(pid_t tid, struct injected_call *out)
{
    struct user_regs_struct registers = {0};
    registers_get_general(tid, &registers);
    out[0] = (struct injected_call){SYS_rt_sigprocmask, {registers.regs[0], 0, 0, 8}};
    out[1] = (struct injected_call){SYS_rt_sigprocmask, {SIG_SETMASK, MIN_PAGE_BYTES, 0, 8}};
    out[2] = (struct injected_call){.number = SYS_rt_sigreturn};
    return 3;
}

void stub_set_call(struct user_regs_struct *registers, uint64_t entry, uint64_t frame,
                   const struct injected_call *call)
{
    /* The thread may have just made an indirect jump, and then a landing pad would have to follow.
     */
    enum { BRANCH_TYPE = 3 << 10 };
    registers->pstate &= ~(uint64_t)BRANCH_TYPE;
    registers->pc = entry;
    registers->sp = frame;
    registers->regs[8] = call->number;
    memcpy(registers->regs, call->arguments, sizeof call->arguments);
}

void stub_set_function(struct user_regs_struct *registers, const struct injected_function *function)
{
    registers->regs[20] = function->address;
    registers->regs[21] = function->arguments[0];
    registers->regs[22] = function->arguments[1];
    registers->regs[23] = function->errno_function;
    registers->regs[24] = (uint64_t)function->fd;
}

uint64_t stub_pc(const struct user_regs_struct *registers)
{
    return registers->pc;
}

int64_t stub_result(const struct user_regs_struct *registers)
{
    return (int64_t)registers->regs[0];
}
