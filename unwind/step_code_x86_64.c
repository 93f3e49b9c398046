/*
 * Steps out of a function that has no unwind table, as in musl and much hand-written assembly. It
 * follows the code from the pc to a return, and tracks the stack pointer. It accepts the return
 * address only if that address comes right after a call.
 */
#include "base/registers_x86_64.h"
#include "unwind/code_path.h"
#include "unwind/instruction_x86_64.h"
#include "unwind/step.h"

static const uint8_t dwarf_numbers[] = {REGISTER_RAX, REGISTER_RCX, REGISTER_RDX, REGISTER_RBX,
                                        REGISTER_SP,  REGISTER_FP,  REGISTER_RSI, REGISTER_RDI,
                                        REGISTER_R8,  REGISTER_R9,  REGISTER_R10, REGISTER_R11,
                                        REGISTER_R12, REGISTER_R13, REGISTER_R14, REGISTER_R15};

/* Sets TO to FROM plus OFFSET. Only the stack and frame pointers are tracked through the code. */
static void assign(struct code_path *path, int to, int from, int64_t offset)
{
    struct registers *registers = &path->registers;
    if (to != MACHINE_SP && to != MACHINE_FP)
        return;
    if ((from == MACHINE_SP || from == MACHINE_FP) &&
        registers_known(registers, dwarf_numbers[from]))
        registers_set(registers, dwarf_numbers[to],
                      registers->values[dwarf_numbers[from]] + (uint64_t)offset);
    else
        registers_forget(registers, dwarf_numbers[to]);
}

static void push(struct code_path *path, int from)
{
    assign(path, MACHINE_SP, MACHINE_SP, -8);
    if (from != OPERAND_NONE)
        code_path_store(path, dwarf_numbers[from], path->registers.values[REGISTER_SP]);
}

static void pop(struct code_path *path, const struct memory *memory, unsigned number)
{
    uint64_t address = path->registers.values[REGISTER_SP];
    assign(path, MACHINE_SP, MACHINE_SP, 8);
    code_path_load(path, memory, number, address);
}

/* Code that aligns its stack saves the old stack and frame pointers in stack slots. */
static void load(struct code_path *path, const struct memory *memory, unsigned number,
                 uint64_t offset)
{
    uint64_t value;
    if (registers_known(&path->registers, REGISTER_SP) &&
        memory_read_word(memory, path->registers.values[REGISTER_SP] + offset, &value))
        registers_set(&path->registers, number, value);
    else
        registers_forget(&path->registers, number);
}

static void move_stack(struct code_path *path, const struct memory *memory,
                       const struct instruction *in)
{
    enum { ADD = 0, SUB = 5, CMP = 7, PUSH = 6 };
    unsigned opcode = in->opcode, operation = (unsigned)in->reg & 7;
    if (opcode >= 0x50 && opcode <= 0x57) {
        push(path, in->reg);
    } else if (opcode >= 0x58 && opcode <= 0x5f) {
        pop(path, memory, dwarf_numbers[in->reg]);
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
               (opcode == 0xff && operation == PUSH)) {
        push(path, OPERAND_NONE);
    } else if (opcode == 0x8f || opcode == 0x9d) {
        assign(path, MACHINE_SP, MACHINE_SP, 8);
    } else if (opcode == 0xc9) { /* leave */
        assign(path, MACHINE_SP, MACHINE_FP, 0);
        pop(path, memory, REGISTER_FP);
    } else if ((opcode == 0x81 || opcode == 0x83) && operation != CMP) {
        assign(path, in->rm, operation == ADD || operation == SUB ? in->rm : OPERAND_NONE,
               operation == SUB ? -in->immediate : in->immediate);
    } else if (opcode == 0x8d) { /* lea */
        assign(path, in->reg, in->base, in->displacement);
    } else if (opcode == 0x89 || opcode == 0x01 || opcode == 0x29) { /* mov, add, sub */
        assign(path, in->rm, opcode == 0x89 ? in->reg : OPERAND_NONE, 0);
    } else if (opcode == 0x8b && in->base == MACHINE_SP &&
               (in->reg == MACHINE_SP || in->reg == MACHINE_FP)) {
        load(path, memory, dwarf_numbers[in->reg], (uint64_t)in->displacement);
    } else if (opcode == 0x8b) {
        assign(path, in->reg, in->rm, 0);
    }
}

static bool is_call(const struct instruction *in)
{
    return in->opcode == 0xe8 || (in->opcode == 0xff && (in->reg & 7) == 2);
}

/* A jump through the GOT is a tail call; one through a register may be a switch. */
static bool is_return(const struct instruction *in)
{
    return in->opcode == 0xc3 || in->opcode == 0xc2 ||
           (in->opcode == 0xff && (in->reg & 7) == 4 && in->rip_relative);
}

static enum flow run(struct code_path *path, const struct memory *memory,
                     const struct instruction *in, uint64_t *target)
{
    unsigned opcode = in->opcode;
    path->registers.values[REGISTER_PC] += in->length;
    *target = path->registers.values[REGISTER_PC] + (uint64_t)in->immediate;
    if (opcode == 0xe9 || opcode == 0xeb)
        return FLOW_JUMP;
    if ((opcode & ~0xfU) == 0x70 || (opcode & ~0xfU) == OPCODE_TWO_BYTE + 0x80)
        return FLOW_BRANCH;
    bool traps = opcode == 0xcc || opcode == 0xf4 || opcode == OPCODE_TWO_BYTE + 0x0b;
    if (traps || is_return(in) || (opcode == 0xff && (in->reg & 7) == 4))
        return FLOW_DEAD_END;
    path->has_called |= is_call(in);
    move_stack(path, memory, in);
    return FLOW_NEXT;
}

static bool is_signal_trampoline(const struct memory *memory, uint64_t pc)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const uint8_t trampoline[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    uint8_t code[sizeof trampoline];
    return memory_read(memory, pc, sizeof code, code) && memcmp(code, trampoline, sizeof code) == 0;
}

static enum step by_signal_context(const struct memory *memory, struct registers *registers)
{
    /* The place of the registers in ucontext_t, and the index of each. */
    enum { REGISTERS_IN_CONTEXT = 40 };
    static const uint8_t slots[REGISTER_COUNT] = {13, 12, 14, 11, 9, 8, 10, 15, 0,
                                                  1,  2,  3,  4,  5, 6, 7,  16};
    uint64_t saved[REGISTER_COUNT];
    if (!memory_read(memory, registers->values[REGISTER_SP] + REGISTERS_IN_CONTEXT, sizeof saved,
                     saved))
        return STEP_FAILED;
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        registers_set(registers, number, saved[slots[number]]);
    return STEP_MOVED;
}

static bool sets_frame_pointer(const struct memory *memory, uint64_t address)
{
    static const uint8_t prologue[] = {0x55, 0x48, 0x89, 0xe5}; /* push %rbp; mov %rsp, %rbp */
    uint8_t code[2 * sizeof prologue];
    return memory_read(memory, address, sizeof code, code) &&
           memmem(code, sizeof code, prologue, sizeof prologue);
}

static bool follows_call(const struct memory *memory, uint64_t address, uint64_t *target)
{
    struct instruction in;
    for (unsigned length = 2; length <= 7 && memory->is_executable(memory, address); length++) {
        if (instruction_decode(memory, address - length, &in) && in.length == length &&
            is_call(&in)) {
            if (target && in.opcode == 0xe8)
                *target = address + (uint64_t)in.immediate;
            return true;
        }
    }
    return is_signal_trampoline(memory, address);
}

static bool take_return(struct code_path *path, const struct memory *memory,
                        const struct frame *frame, struct range interpreter)
{
    pop(path, memory, REGISTER_PC);
    uint64_t sp = path->registers.values[REGISTER_SP];
    /* After a noreturn call, a path runs into the next function and ends 8 bytes off. */
    return registers_known(&path->registers, REGISTER_PC) &&
           registers_known(&path->registers, REGISTER_SP) && sp > frame->sp &&
           (!path->has_called || !frame->module || sp % 16 == 0) &&
           (follows_call(memory, path->registers.values[REGISTER_PC], NULL) ||
            range_contains(interpreter, path->registers.values[REGISTER_PC]));
}

static enum step out_of_wild_call(const struct memory *memory, struct registers *registers)
{
    struct code_path path = {.registers = *registers};
    pop(&path, memory, REGISTER_PC);
    if (!follows_call(memory, path.registers.values[REGISTER_PC], NULL))
        return STEP_FAILED;
    *registers = path.registers;
    return STEP_MOVED;
}

static bool is_first_function(const struct module *module, uint64_t return_address)
{
    enum { ENTRY_CODE_BYTES = 64 };
    /* In musl's clone: mov %eax, %edi; xor %eax, %eax; mov $SYS_exit, %al; syscall */
    static const uint8_t thread_exit[] = {0x89, 0xc7, 0x31, 0xc0, 0xb0, 0x3c, 0x0f, 0x05};
    uint8_t code[sizeof thread_exit];
    return (module->entry && return_address - module->entry < ENTRY_CODE_BYTES) ||
           (memory_read(module->memory, return_address, sizeof code, code) &&
            memcmp(code, thread_exit, sizeof code) == 0);
}

/* The caller of main or of a thread's function never returns. Its own caller is just above it. */
static enum step to_first_function(const struct frame *frame, const module_list *modules,
                                   struct registers *registers)
{
    enum { MAX_FRAME_BYTES = 128 };
    for (uint64_t at = frame->sp; frame->is_return && at < frame->sp + MAX_FRAME_BYTES; at += 8) {
        uint64_t address = memory_word(frame->module->memory, at);
        if (at % 16 == 0 || !module_at(modules, address) ||
            !follows_call(frame->module->memory, address, NULL))
            continue;
        /* Any other return address may belong to a frame in between. */
        if (!is_first_function(module_at(modules, address), address))
            break;
        *registers = (struct registers){0};
        registers_set(registers, REGISTER_PC, address);
        registers_set(registers, REGISTER_SP, at + 8);
        return STEP_MOVED;
    }
    return STEP_NO_RULES;
}

struct return_search {
    const struct memory *memory;
    const struct frame *frame;
    struct range interpreter;
};

static enum flow follow_to_return(struct code_path *path, uint64_t *target, void *context)
{
    const struct return_search *search = context;
    struct instruction in;
    if (!instruction_decode(search->memory, path->registers.values[REGISTER_PC], &in))
        return FLOW_DEAD_END;
    if (is_return(&in) && take_return(path, search->memory, search->frame, search->interpreter))
        return FLOW_FOUND;
    return run(path, search->memory, &in, target);
}

static enum step by_code(const struct memory *memory, const struct frame *frame,
                         struct range interpreter, struct registers *registers)
{
    struct code_path path = {.registers = *registers, .has_called = frame->is_return};
    if (!code_path_explore(&path, REGISTER_PC, follow_to_return,
                           &(struct return_search){memory, frame, interpreter}))
        return STEP_NO_RULES;
    *registers = path.registers;
    registers->known &= REGISTERS_PRESERVED;
    return STEP_MOVED;
}

/* Finds the sp and fp at the frame's pc. If a switch hides that path, uses the first call. */
struct frame_search {
    const struct memory *memory;
    uint64_t pc;
    struct registers found;
};

static enum flow follow_to_frame(struct code_path *path, uint64_t *target, void *context)
{
    struct frame_search *search = context;
    struct instruction in;
    if (!instruction_decode(search->memory, path->registers.values[REGISTER_PC], &in))
        return FLOW_DEAD_END;
    bool is_there = path->registers.values[REGISTER_PC] == search->pc;
    if (is_there || (is_call(&in) && !search->found.known))
        search->found = path->registers;
    return is_there ? FLOW_FOUND : run(path, search->memory, &in, target);
}

static bool recover_frame_pointer(const struct memory *memory, const struct frame *frame,
                                  uint64_t function, struct registers *registers)
{
    /* Only the distance between the two pointers matters, so any stack pointer will do. */
    struct code_path path = {0};
    struct frame_search search = {memory, .pc = frame->pc};
    registers_set(&path.registers, REGISTER_PC, function);
    registers_set(&path.registers, REGISTER_SP, frame->sp);
    code_path_explore(&path, REGISTER_PC, follow_to_frame, &search);
    uint64_t pointer =
        frame->sp + search.found.values[REGISTER_FP] - search.found.values[REGISTER_SP];
    if (!registers_known(&search.found, REGISTER_FP) ||
        !registers_known(&search.found, REGISTER_SP) ||
        !follows_call(memory, memory_word(memory, pointer + 8), NULL))
        return false;
    registers_set(registers, REGISTER_FP, pointer);
    return true;
}

const struct processor_steps steps_x86_64 = {
    .by_code = by_code,
    .without_return = to_first_function,
    .out_of_wild_call = out_of_wild_call,
    .recover_frame_pointer = recover_frame_pointer,
    .follows_call = follows_call,
    .sets_frame_pointer = sets_frame_pointer,
    .is_first_function = is_first_function,
    .is_signal_trampoline = is_signal_trampoline,
    .by_signal_context = by_signal_context,
};
