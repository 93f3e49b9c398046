#include "inspector/target/inject/seccomp.h"

#include <errno.h>
#include <linux/filter.h>
#include <sys/ptrace.h>

#include "inspector/target/system/proc.h"

static uint32_t calculate(uint16_t operation, uint32_t left, uint32_t right)
{
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return left * right;
    case BPF_DIV:
        return right ? left / right : 0;
    case BPF_OR:
        return left | right;
    case BPF_AND:
        return left & right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return left << (right & 31);
    case BPF_RSH:
        return left >> (right & 31);
    default:
        return -left;
    }
}

static uint32_t jump_distance(const struct sock_filter *step, uint32_t left, uint32_t right)
{
    uint16_t test = BPF_OP(step->code);
    if (test == BPF_JA)
        return step->k;
    bool holds = test == BPF_JEQ   ? left == right
                 : test == BPF_JGT ? left > right
                 : test == BPF_JGE ? left >= right
                                   : left & right;
    return holds ? step->jt : step->jf;
}

/* Interprets classic BPF. The kernel has checked the loads and jumps, and that the program ends. */
static uint32_t run_filter(const struct sock_filter *program, size_t length,
                           const struct seccomp_data *call)
{
    uint32_t accumulator = 0, index = 0, scratch[BPF_MEMWORDS] = {0};
    for (const struct sock_filter *step = program; step < program + length; step++) {
        uint16_t class = BPF_CLASS(step->code), mode = BPF_MODE(step->code);
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? index : step->k;
        uint32_t *loaded = class == BPF_LD ? &accumulator : &index,
                 *slot = &scratch[step->k % BPF_MEMWORDS];
        if (class == BPF_LD && mode == BPF_ABS)
            memcpy(&accumulator, (const char *)call + step->k % sizeof *call / 4 * 4,
                   sizeof accumulator);
        else if (class == BPF_LD || class == BPF_LDX)
            *loaded = mode == BPF_MEM ? *slot : mode == BPF_LEN ? sizeof *call : step->k;
        else if (class == BPF_ST || class == BPF_STX)
            *slot = class == BPF_ST ? accumulator : index;
        else if (class == BPF_ALU)
            accumulator = calculate(BPF_OP(step->code), accumulator, operand);
        else if (class == BPF_JMP)
            step += jump_distance(step, accumulator, operand);
        else if (class == BPF_RET)
            return BPF_RVAL(step->code) == BPF_A ? accumulator : step->k;
        else
            accumulator = index = BPF_MISCOP(step->code) == BPF_TAX ? accumulator : index;
    }
    return SECCOMP_RET_KILL;
}

enum seccomp_verdict seccomp_check(pid_t tid, const struct seccomp_data *call)
{
    AUTO_FREE char *status = file_read_text("/proc/%d/status", tid);
    uint64_t mode = proc_field_number(status, "Seccomp:");
    if (mode != SECCOMP_MODE_FILTER)
        return mode == SECCOMP_MODE_DISABLED ? SECCOMP_ALLOWS : SECCOMP_FORBIDS;
    AUTO_FREE struct sock_filter *program = xcalloc(BPF_MAXINSNS, sizeof *program);
    for (long number = 0;; number++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, number, program);
        if (length < 0)
            return errno == ENOENT ? SECCOMP_ALLOWS : SECCOMP_HIDDEN;
        uint32_t action = run_filter(program, (size_t)length, call) & SECCOMP_RET_ACTION_FULL;
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
            return SECCOMP_FORBIDS;
    }
}
