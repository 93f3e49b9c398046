/*
 * musl has no unwind tables. This follows the code from a return address to the function's own
 * return, and tracks the stack pointer. unwind/step_code_x86_64.c does the same for one stack. A
 * rule must hold for every stack, so this reads none.
 */
#include "recorder/libc.h"
#include "recorder/musl/code_search.h"
#include "unwind/instruction_x86_64.h"

enum { CALL = 0xe8 };

struct path {
    uint64_t pc;
    struct place sp, fp_slot; /* the slot is where the fp was popped from, if it was */
    bool is_fp_changed;
    bool has_called; /* so the stack is aligned to 16 bytes */
};

/* A thread's stack may be small. The log's lock guards this. */
static struct path untried[MAX_UNTRIED];

static struct place from_register(const struct path *path, int from, int64_t offset)
{
    if (from == MACHINE_SP)
        return (struct place){path->sp.base, path->sp.offset + (int32_t)offset};
    return (struct place){from == MACHINE_FP && !path->is_fp_changed ? RULE_FP : RULE_CUT,
                          (int32_t)offset};
}

static void assign(struct path *path, int to, int from, int64_t offset)
{
    if (to == MACHINE_SP)
        path->sp = from_register(path, from, offset);
    if (to == MACHINE_FP) {
        path->is_fp_changed = true;
        path->fp_slot.base = RULE_CUT;
    }
}

static void pop(struct path *path, int to)
{
    assign(path, to, OPERAND_NONE, 0);
    if (to == MACHINE_FP)
        path->fp_slot = path->sp;
    path->sp.offset += 8;
}

static bool is_call(const struct instruction *in)
{
    return in->opcode == CALL || (in->opcode == 0xff && (in->reg & 7) == 2);
}

static bool follows_call(uint64_t address)
{
    struct instruction in;
    for (unsigned length = 2; length <= 7; length++)
        if (instruction_decode(&checked_memory, address - length, &in) && in.length == length &&
            is_call(&in))
            return true;
    return false;
}

static void move_stack(struct path *path, const struct instruction *in)
{
    enum { ADD = 0, SUB = 5, PUSH = 6, CMP = 7 };
    unsigned opcode = in->opcode, operation = (unsigned)in->reg & 7;
    if ((opcode & ~7U) == 0x50 || opcode == 0x68 || opcode == 0x6a ||
        (opcode == 0xff && operation == PUSH)) {
        path->sp.offset -= 8;
    } else if ((opcode & ~7U) == 0x58) {
        pop(path, in->reg);
    } else if (opcode == 0xc9) { /* leave */
        assign(path, MACHINE_SP, MACHINE_FP, 0);
        pop(path, MACHINE_FP);
    } else if ((opcode == 0x81 || opcode == 0x83) && operation != CMP) {
        assign(path, in->rm, operation == ADD || operation == SUB ? in->rm : OPERAND_NONE,
               operation == SUB ? -in->immediate : in->immediate);
    } else if (opcode == 0x8d) { /* lea */
        assign(path, in->reg, in->base, in->displacement);
    } else if (opcode == 0x89 || opcode == 0x01 || opcode == 0x29) { /* mov, add, sub */
        assign(path, in->rm, opcode == 0x89 ? in->reg : OPERAND_NONE, 0);
    } else if (opcode == 0x8b) {
        assign(path, in->reg, in->rm, 0);
    }
}

/* After a call that never returns, a path runs into the next function and ends 8 bytes off. */
static bool take_return(const struct path *path, struct rule *out)
{
    int32_t end = path->sp.offset + 8, saved_fp = (end - path->fp_slot.offset) / 8;
    if (path->sp.base == RULE_CUT || end <= 0 ||
        end % (path->has_called && path->sp.base == RULE_SP ? 16 : 8) || end >> 24 ||
        (path->is_fp_changed &&
         (path->fp_slot.base != path->sp.base || saved_fp < 2 || saved_fp >> 8)))
        return false;
    *out = (struct rule){.offset = (uint64_t)end,
                         .saved = path->is_fp_changed ? (uint64_t)saved_fp : 0,
                         .kind = path->sp.base};
    return true;
}

static bool has_code(uint64_t address, const char *code, size_t size)
{
    char found[16];
    return memory_read(&checked_memory, address, size, found) && memcmp(found, code, size) == 0;
}

/* A thread's first function passes the result of its last call to exit or pthread_exit. */
static bool ends_thread(const loaded_module *module, uint64_t pc, const struct instruction *in)
{
    uint64_t target = pc + in->length + (uint64_t)in->immediate;
    return in->opcode == CALL &&
           (has_code(pc - 2, "\x89\xc7", 2) || has_code(pc - 3, "\x48\x63\xf8", 3)) &&
           code_search_is_exit(module, target);
}

enum ending { ENDS_NOWHERE, ENDS_THREAD, ENDS_IN_RETURN };

/* Follows one path, and adds the branches that it does not take to the untried ones. */
static enum ending follow(const loaded_module *module, struct path *path, size_t *untried_count)
{
    struct instruction in;
    while (code_search_visit(module, path->pc)) {
        if (!instruction_decode(&checked_memory, path->pc, &in))
            break;
        unsigned opcode = in.opcode;
        bool is_indirect_jump = opcode == 0xff && (in.reg & 7) == 4;
        /* A jump through the GOT is a tail call. One through a register may be a switch. */
        if (opcode == 0xc3 || (is_indirect_jump && in.rip_relative))
            return ENDS_IN_RETURN;
        if (ends_thread(module, path->pc, &in))
            return ENDS_THREAD;
        if (is_indirect_jump || opcode == 0xcc || opcode == 0xf4 ||
            opcode == OPCODE_TWO_BYTE + 0x0b)
            break;
        path->pc += in.length;
        if (opcode == 0xe9 || opcode == 0xeb) {
            path->pc += (uint64_t)in.immediate;
        } else if ((opcode & ~0xfU) != 0x70 && (opcode & ~0xfU) != OPCODE_TWO_BYTE + 0x80) {
            path->has_called |= is_call(&in);
            move_stack(path, &in);
        } else if (*untried_count < MAX_UNTRIED) {
            untried[*untried_count] = *path;
            untried[(*untried_count)++].pc += (uint64_t)in.immediate;
        }
    }
    return ENDS_NOWHERE;
}

bool libc_make_rule(const loaded_module *module, uint64_t return_address, struct rule *out)
{
    /* In clone: mov %eax, %edi; xor %eax, %eax; mov $SYS_exit, %al; syscall */
    bool is_first = has_code(return_address, "\x89\xc7\x31\xc0\xb0\x3c\x0f\x05", 8);
    code_search_begin();
    /* Where a signal has interrupted the code, the address is 1 past the start of an instruction.
     */
    bool has_called = follows_call(return_address);
    untried[0] =
        (struct path){return_address - !has_called, .sp = {RULE_SP, 0}, .has_called = has_called};
    for (size_t count = !is_first; count;) {
        struct path path = untried[--count];
        enum ending ending = follow(module, &path, &count);
        if (ending == ENDS_IN_RETURN && take_return(&path, out))
            return true;
        is_first |= ending == ENDS_THREAD;
    }
    if (is_first)
        *out = (struct rule){.kind = RULE_FIRST};
    return is_first;
}
