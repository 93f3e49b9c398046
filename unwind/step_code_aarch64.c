/*
 * Steps out of a function that has no unwind table, as in musl. It follows the code from the pc to
 * a return, or else reads the function's prologue. It accepts the return address only if that
 * address comes right after a call.
 */
#include "base/registers_aarch64.h"
#include "unwind/code_path.h"
#include "unwind/instruction_aarch64.h"
#include "unwind/step.h"

/* Whether ADDRESS has `mov x8, #NUMBER` and `svc #0`. */
static bool is_syscall(const struct memory *memory, uint64_t address, uint32_t number)
{
    uint32_t code[2];
    return memory_read(memory, address, sizeof code, code) &&
           code[0] == (UINT32_C(0xd2800008) | number << 5) && code[1] == INSTRUCTION_SVC;
}

static bool is_signal_trampoline(const struct memory *memory, uint64_t pc)
{
    enum { CALL_RT_SIGRETURN = 139 };
    return is_syscall(memory, pc, CALL_RT_SIGRETURN);
}

static enum step by_signal_context(const struct memory *memory, struct registers *registers)
{
    /* The stack has a siginfo_t, and then a ucontext_t. Its vector registers come later. */
    enum { REGISTERS_ON_STACK = 128 + 184 };
    struct registers saved = {.known = registers_all(REGISTER_COUNT)};
    if (!memory_read(memory, registers->values[REGISTER_SP] + REGISTERS_ON_STACK,
                     sizeof(uint64_t[REGISTER_COUNT]), saved.values))
        return STEP_FAILED;
    *registers = saved;
    return STEP_MOVED;
}

static bool follows_call(const struct memory *memory, uint64_t address, uint64_t *target)
{
    uint32_t code;
    if (address % 4 || !memory->is_executable(memory, address - 4))
        return false;
    /* A core without its files has no code to show otherwise. */
    if (!memory_read(memory, address - 4, sizeof code, &code))
        return true;
    struct operation call = operation_at(memory, address - 4);
    if (call.kind == OPERATION_CALL && call.base == NO_REGISTER && target)
        *target = address - 4 + (uint64_t)call.offset;
    return call.kind == OPERATION_CALL || is_signal_trampoline(memory, address);
}

static bool sets_frame_pointer(const struct memory *memory, uint64_t address)
{
    enum { PROLOGUE_BYTES = 32 };
    for (uint64_t at = address; at < address + PROLOGUE_BYTES; at += 4) {
        struct operation in = operation_at(memory, at);
        if (in.kind == OPERATION_ADD && in.first == REGISTER_FP && in.base == REGISTER_SP)
            return true;
        if (in.kind >= OPERATION_CALL)
            break;
    }
    return false;
}

static bool is_first_function(const struct module *module, uint64_t return_address)
{
    enum { ENTRY_CODE_BYTES = 64, CALL_EXIT = 93 };
    return (module->entry && return_address - module->entry < ENTRY_CODE_BYTES) ||
           is_syscall(module->memory, return_address, CALL_EXIT);
}

static bool is_stack_base(unsigned number)
{
    return number == REGISTER_SP || number == REGISTER_FP;
}

static void assign(struct registers *registers, unsigned number, bool is_known, uint64_t value)
{
    if (number != NO_REGISTER && is_known)
        registers_set(registers, number, value);
    else if (number != NO_REGISTER)
        registers_forget(registers, number);
}

/* Only the slots of preserved registers matter, and code reaches those through sp or fp. */
static void transfer(struct code_path *path, const struct memory *memory, struct operation in)
{
    struct registers *registers = &path->registers;
    bool is_known = registers_known(registers, in.base);
    uint64_t base = registers->values[in.base];
    const unsigned numbers[] = {in.first, in.second};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        uint64_t address = base + (uint64_t)in.offset + 8 * i;
        bool is_slot = is_known && is_stack_base(in.base) && numbers[i] != NO_REGISTER;
        if (in.kind == OPERATION_STORE && is_slot && numbers[i] >= REGISTER_X19)
            code_path_store(path, numbers[i], address);
        else if (in.kind == OPERATION_LOAD && is_slot)
            code_path_load(path, memory, numbers[i], address);
        else if (in.kind == OPERATION_LOAD)
            assign(registers, numbers[i], false, 0);
    }
    if (in.change)
        assign(registers, in.base, is_known, base + (uint64_t)in.change);
}

static void run(struct code_path *path, const struct memory *memory, struct operation in)
{
    struct registers *registers = &path->registers;
    if (in.kind == OPERATION_LOAD || in.kind == OPERATION_STORE) {
        transfer(path, memory, in);
    } else if (in.kind == OPERATION_CONSTANT) {
        assign(registers, in.first, true, (uint64_t)in.offset);
    } else if (in.kind == OPERATION_ADD) {
        bool has_second = in.second != NO_REGISTER;
        assign(registers, in.first,
               registers_known(registers, in.base) &&
                   (!has_second || registers_known(registers, in.second)),
               registers->values[in.base] + (uint64_t)in.offset +
                   (has_second ? (uint64_t)in.factor * registers->values[in.second] : 0));
    } else if (in.kind == OPERATION_CALL) {
        registers->known &= REGISTERS_PRESERVED;
    } else if (in.first < REGISTER_X19 || in.first == REGISTER_SP) {
        /* A function that changes a preserved register loads it again before it returns. */
        registers_forget(registers, in.first);
    }
}

/* Moves to the address in the register NUMBER, if that can be the caller of FRAME. */
static bool take_return(const struct memory *memory, const struct frame *frame,
                        struct range interpreter, unsigned number, struct registers *registers)
{
    if (!registers_known(registers, number) || !registers_known(registers, REGISTER_SP) ||
        registers->values[REGISTER_SP] < frame->sp + frame->is_return)
        return false;
    step_return_to(memory, registers->values[number], registers);
    registers->known &= REGISTERS_PRESERVED;
    return follows_call(memory, registers->values[REGISTER_PC], NULL) ||
           range_contains(interpreter, registers->values[REGISTER_PC]);
}

struct return_search {
    const struct memory *memory;
    const struct frame *frame;
    struct range interpreter;
};

static enum flow follow_to_return(struct code_path *path, uint64_t *target, void *context)
{
    enum { FIRST_VENEER_REGISTER = 16 };
    const struct return_search *search = context;
    uint64_t *pc = &path->registers.values[REGISTER_PC];
    struct operation in = operation_at(search->memory, *pc);
    *target = *pc + (uint64_t)in.offset;
    *pc += 4;
    /* A jump through x16 or x17 is a tail call; one through another register may be a switch. */
    bool is_tail_call = in.kind == OPERATION_JUMP && (in.base & ~1U) == FIRST_VENEER_REGISTER;
    if (in.kind == OPERATION_RETURN || is_tail_call)
        return take_return(search->memory, search->frame, search->interpreter,
                           is_tail_call ? REGISTER_LR : in.base, &path->registers)
                   ? FLOW_FOUND
                   : FLOW_DEAD_END;
    if (in.kind == OPERATION_JUMP)
        return in.base == NO_REGISTER ? FLOW_JUMP : FLOW_DEAD_END;
    if (in.kind == OPERATION_BRANCH || in.kind == OPERATION_TRAP)
        return in.kind == OPERATION_BRANCH ? FLOW_BRANCH : FLOW_DEAD_END;
    run(path, search->memory, in);
    return FLOW_NEXT;
}

static enum step by_code(const struct memory *memory, const struct frame *frame,
                         struct range interpreter, struct registers *registers)
{
    struct code_path path = {.registers = *registers};
    if (!code_path_explore(&path, REGISTER_PC, follow_to_return,
                           &(struct return_search){memory, frame, interpreter}))
        return STEP_NO_RULES;
    *registers = path.registers;
    return STEP_MOVED;
}

static bool lowers_sp(struct operation in)
{
    return (in.kind == OPERATION_STORE && in.base == REGISTER_SP && in.change < 0) ||
           (in.kind == OPERATION_ADD && in.first == REGISTER_SP &&
            (in.offset < 0 || in.factor < 0));
}

/* The start of the straight code around the last instruction before PC that saves x30, or 0. */
static uint64_t find_prologue(const struct memory *memory, uint64_t pc)
{
    enum { MAX_FUNCTION_BYTES = 8192, MAX_PROLOGUE_BYTES = 128 };
    uint32_t code;
    for (uint64_t at = pc - 4;
         pc - at < MAX_FUNCTION_BYTES && memory_read(memory, at, sizeof code, &code); at -= 4) {
        struct operation in = operation_at(memory, at);
        if (in.kind != OPERATION_STORE || in.base != REGISTER_SP ||
            (in.first != REGISTER_LR && in.second != REGISTER_LR))
            continue;
        uint64_t start = at;
        while (at - start < MAX_PROLOGUE_BYTES &&
               operation_at(memory, start - 4).kind < OPERATION_CALL)
            start -= 4;
        return start;
    }
    return 0;
}

/* Runs the prologue as if the function had begun with an sp of 0. That gives each slot's place. */
static enum step by_prologue(const struct frame *frame, const module_list *modules,
                             struct registers *registers)
{
    (void)modules;
    const struct memory *memory = frame->module->memory;
    struct code_path path = {0};
    uint64_t at = frame->is_return ? find_prologue(memory, frame->pc) : 0;
    bool has_frame = false;
    for (unsigned number = REGISTER_X19; number <= REGISTER_SP; number++)
        registers_set(&path.registers, number, number == REGISTER_SP ? 0 : number);
    for (struct operation in;
         at && at < frame->pc && (in = operation_at(memory, at)).kind < OPERATION_CALL; at += 4) {
        has_frame |= lowers_sp(in);
        run(&path, memory, in);
    }
    const uint64_t *offsets = path.registers.values;
    bool has_pointer =
        registers_known(&path.registers, REGISTER_FP) && (int64_t)offsets[REGISTER_FP] < 0;
    unsigned base =
        has_pointer && registers_known(registers, REGISTER_FP) ? REGISTER_FP : REGISTER_SP;
    if (!has_frame || !registers_known(&path.registers, base))
        return STEP_NO_RULES;
    struct code_path caller = {.registers = *registers};
    uint64_t sp = registers->values[base] - offsets[base];
    registers_set(&caller.registers, REGISTER_SP, sp);
    for (size_t i = 0; i < path.store_count; i++) {
        uint64_t number = path.stores[i].value;
        if (path.stores[i].known && number >= REGISTER_X19 && number <= REGISTER_LR)
            code_path_load(&caller, memory, (unsigned)number, sp + path.stores[i].address);
    }
    /* A program begins with 0 in x30, and musl's first functions end in tail calls. */
    if (registers_known(&caller.registers, REGISTER_LR) &&
        registers_known(&caller.registers, REGISTER_FP) && !caller.registers.values[REGISTER_LR] &&
        !caller.registers.values[REGISTER_FP])
        return STEP_END;
    if (!take_return(memory, frame, (struct range){0}, REGISTER_LR, &caller.registers))
        return STEP_NO_RULES;
    *registers = caller.registers;
    return STEP_MOVED;
}

static enum step out_of_wild_call(const struct memory *memory, struct registers *registers)
{
    struct registers caller = *registers;
    if (!take_return(memory, &(struct frame){0}, (struct range){0}, REGISTER_LR, &caller))
        return STEP_FAILED;
    *registers = caller;
    return STEP_MOVED;
}

static bool is_frame_record(const struct memory *memory, uint64_t address)
{
    return memory_word(memory, address) - address - 1 < MIB &&
           follows_call(memory, processor_return_address(memory, memory_word(memory, address + 8)),
                        NULL);
}

/* The frame pointer points at the lowest frame record, and each record points at the next one. */
static bool recover_frame_pointer(const struct memory *memory, const struct frame *frame,
                                  uint64_t function, struct registers *registers)
{
    enum { MAX_DISTANCE = 512 };
    (void)function;
    for (uint64_t at = frame->sp; at < frame->sp + MAX_DISTANCE; at += 8) {
        if (is_frame_record(memory, at) && is_frame_record(memory, memory_word(memory, at))) {
            registers_set(registers, REGISTER_FP, at);
            return true;
        }
    }
    return false;
}

const struct processor_steps steps_aarch64 = {
    .by_code = by_code,
    .without_return = by_prologue,
    .out_of_wild_call = out_of_wild_call,
    .recover_frame_pointer = recover_frame_pointer,
    .has_frame_pointers = true,
    .follows_call = follows_call,
    .sets_frame_pointer = sets_frame_pointer,
    .is_first_function = is_first_function,
    .is_signal_trampoline = is_signal_trampoline,
    .by_signal_context = by_signal_context,
};
