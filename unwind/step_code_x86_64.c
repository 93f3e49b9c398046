/*
 * Steps out of a function that has no unwind table, as in musl and much hand-written assembly. It
 * follows the code from the pc to a return, and tracks the stack pointer. It accepts the return
 * address only if that address comes right after a call.
 */
#include "base/map.h"
#include "base/registers_x86_64.h"
#include "unwind/instruction_x86_64.h"
#include "unwind/step.h"

enum { MAX_INSTRUCTIONS = 4096, MAX_PUSHES = 16 };

static const uint8_t dwarf_numbers[] = {REGISTER_RAX, REGISTER_RCX, REGISTER_RDX, REGISTER_RBX,
                                        REGISTER_SP,  REGISTER_FP,  REGISTER_RSI, REGISTER_RDI,
                                        REGISTER_R8,  REGISTER_R9,  REGISTER_R10, REGISTER_R11,
                                        REGISTER_R12, REGISTER_R13, REGISTER_R14, REGISTER_R15};

/* One path through the function. */
struct path {
    struct registers registers;
    struct {
        uint64_t address, value;
        bool known;
    } pushes[MAX_PUSHES]; /* slots written along the path, which memory does not show */
    size_t push_count;
    bool has_called;
};

enum flow { FLOW_NEXT, FLOW_BRANCH, FLOW_JUMP, FLOW_RETURN, FLOW_DEAD_END };

/* Sets TO to FROM plus OFFSET. Only the stack and frame pointers are tracked through the code. */
static void assign(struct path *path, int to, int from, int64_t offset)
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

static void push(struct path *path, int from)
{
    assign(path, MACHINE_SP, MACHINE_SP, -8);
    if (from == OPERAND_NONE || path->push_count == MAX_PUSHES)
        return;
    path->pushes[path->push_count].address = path->registers.values[REGISTER_SP];
    path->pushes[path->push_count].value = path->registers.values[dwarf_numbers[from]];
    path->pushes[path->push_count++].known = registers_known(&path->registers, dwarf_numbers[from]);
}

static void pop(struct path *path, const struct memory *memory, unsigned number)
{
    uint64_t address = path->registers.values[REGISTER_SP], value = 0;
    bool known = memory_read_word(memory, address, &value);
    for (size_t i = 0; i < path->push_count; i++) {
        if (path->pushes[i].address == address) {
            value = path->pushes[i].value;
            known = path->pushes[i].known;
        }
    }
    assign(path, MACHINE_SP, MACHINE_SP, 8);
    if (known)
        registers_set(&path->registers, number, value);
    else
        registers_forget(&path->registers, number);
}

/* Code that aligns its stack saves the old stack and frame pointers in stack slots. */
static void load(struct path *path, const struct memory *memory, unsigned number, uint64_t offset)
{
    uint64_t value;
    if (registers_known(&path->registers, REGISTER_SP) &&
        memory_read_word(memory, path->registers.values[REGISTER_SP] + offset, &value))
        registers_set(&path->registers, number, value);
    else
        registers_forget(&path->registers, number);
}

static void move_stack(struct path *path, const struct memory *memory, const struct instruction *in)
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

static enum flow flow_of(const struct instruction *in)
{
    unsigned opcode = in->opcode;
    if (opcode == 0xc3 || opcode == 0xc2)
        return FLOW_RETURN;
    if (opcode == 0xe9 || opcode == 0xeb)
        return FLOW_JUMP;
    if ((opcode & ~0xfU) == 0x70 || (opcode & ~0xfU) == OPCODE_TWO_BYTE + 0x80)
        return FLOW_BRANCH;
    /* A jump through the GOT is a tail call; one through a register may be a switch. */
    if (opcode == 0xff && (in->reg & 7) == 4)
        return in->rip_relative ? FLOW_RETURN : FLOW_DEAD_END;
    bool traps = opcode == 0xcc || opcode == 0xf4 || opcode == OPCODE_TWO_BYTE + 0x0b;
    return traps ? FLOW_DEAD_END : FLOW_NEXT;
}

bool step_follows_call(const struct memory *memory, uint64_t address, uint64_t *target)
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
    return step_is_signal_trampoline(memory, address);
}

static bool take_return(struct path *path, const struct memory *memory, const struct frame *frame,
                        struct range interpreter)
{
    pop(path, memory, REGISTER_PC);
    uint64_t sp = path->registers.values[REGISTER_SP];
    /* After a noreturn call, a path runs into the next function and ends 8 bytes off. */
    return registers_known(&path->registers, REGISTER_PC) &&
           registers_known(&path->registers, REGISTER_SP) && sp > frame->sp &&
           (!path->has_called || !frame->module || sp % 16 == 0) &&
           (step_follows_call(memory, path->registers.values[REGISTER_PC], NULL) ||
            range_contains(interpreter, path->registers.values[REGISTER_PC]));
}

enum step step_out_of_wild_call(const struct memory *memory, struct registers *registers)
{
    struct path path = {.registers = *registers};
    pop(&path, memory, REGISTER_PC);
    if (!step_follows_call(memory, path.registers.values[REGISTER_PC], NULL))
        return STEP_FAILED;
    *registers = path.registers;
    return STEP_MOVED;
}

bool step_is_first_function(const struct module *module, uint64_t return_address)
{
    enum { ENTRY_CODE_BYTES = 64 };
    /* In musl's clone: mov %eax, %edi; xor %eax, %eax; mov $SYS_exit, %al; syscall */
    static const uint8_t thread_exit[] = {0x89, 0xc7, 0x31, 0xc0, 0xb0, 0x3c, 0x0f, 0x05};
    uint8_t code[sizeof thread_exit];
    return (module->entry && return_address - module->entry < ENTRY_CODE_BYTES) ||
           (memory_read(module->memory, return_address, sizeof code, code) &&
            memcmp(code, thread_exit, sizeof code) == 0);
}

enum step step_to_first_function(const struct frame *frame, const module_list *modules,
                                 struct registers *registers)
{
    enum { MAX_FRAME_BYTES = 128 };
    for (uint64_t at = frame->sp; frame->is_return && at < frame->sp + MAX_FRAME_BYTES; at += 8) {
        uint64_t address = memory_word(frame->module->memory, at);
        if (at % 16 == 0 || !module_at(modules, address) ||
            !step_follows_call(frame->module->memory, address, NULL))
            continue;
        /* Any other return address may belong to a frame in between. */
        if (!step_is_first_function(module_at(modules, address), address))
            break;
        *registers = (struct registers){0};
        registers_set(registers, REGISTER_PC, address);
        registers_set(registers, REGISTER_SP, at + 8);
        return STEP_MOVED;
    }
    return STEP_NO_RULES;
}

enum step step_by_code(const struct memory *memory, const struct frame *frame,
                       struct registers *registers)
{
    return step_by_code_into(memory, frame, (struct range){0}, registers);
}

/* Called before each instruction on a path. Returns true to end the search there. */
typedef bool path_goal(struct path *path, const struct instruction *next, void *context);

/* Follows every path through the code from *PATH. Sets *PATH to the path that reaches the goal. */
static bool explore(const struct memory *memory, struct path *path, path_goal *goal, void *context)
{
    CLEANUP(map_deinit) struct map seen = {0};
    VECTOR(struct path) untried = {0};
    VECTOR_PUSH(&untried, *path);
    bool found = false;
    while (untried.count && !found) {
        *path = untried.items[--untried.count];
        uint64_t *pc = &path->registers.values[REGISTER_PC];
        struct instruction in;
        while (seen.count < MAX_INSTRUCTIONS && map_get(&seen, *pc) == MAP_ABSENT &&
               instruction_decode(memory, *pc, &in)) {
            map_put(&seen, *pc, 0);
            if ((found = goal(path, &in, context)))
                break;
            *pc += in.length;
            enum flow flow = flow_of(&in);
            if (flow == FLOW_BRANCH) {
                VECTOR_PUSH(&untried, *path);
                untried.items[untried.count - 1].registers.values[REGISTER_PC] +=
                    (uint64_t)in.immediate;
            } else if (flow == FLOW_JUMP) {
                *pc += (uint64_t)in.immediate;
            } else if (flow == FLOW_NEXT) {
                path->has_called |= is_call(&in);
                move_stack(path, memory, &in);
            } else {
                break;
            }
        }
    }
    VECTOR_DEINIT(&untried);
    return found;
}

struct return_search {
    const struct memory *memory;
    const struct frame *frame;
    struct range interpreter;
};

static bool is_return(struct path *path, const struct instruction *next, void *context)
{
    const struct return_search *search = context;
    return flow_of(next) == FLOW_RETURN &&
           take_return(path, search->memory, search->frame, search->interpreter);
}

enum step step_by_code_into(const struct memory *memory, const struct frame *frame,
                            struct range interpreter, struct registers *registers)
{
    struct path path = {.registers = *registers, .has_called = frame->is_return};
    if (!explore(memory, &path, is_return, &(struct return_search){memory, frame, interpreter}))
        return STEP_NO_RULES;
    *registers = path.registers;
    registers->known &= REGISTERS_PRESERVED;
    return STEP_MOVED;
}

/* Finds the sp and fp at the frame's pc. If a switch hides that path, uses the first call. */
struct frame_search {
    uint64_t pc;
    struct registers found;
};

static bool is_at_frame(struct path *path, const struct instruction *next, void *context)
{
    struct frame_search *search = context;
    bool is_there = path->registers.values[REGISTER_PC] == search->pc;
    if (is_there || (is_call(next) && !search->found.known))
        search->found = path->registers;
    return is_there;
}

bool step_recover_frame_pointer(const struct memory *memory, const struct frame *frame,
                                uint64_t function, struct registers *registers)
{
    /* Only the distance between the two pointers matters, so any stack pointer will do. */
    struct path path = {0};
    struct frame_search search = {.pc = frame->pc};
    registers_set(&path.registers, REGISTER_PC, function);
    registers_set(&path.registers, REGISTER_SP, frame->sp);
    explore(memory, &path, is_at_frame, &search);
    uint64_t pointer =
        frame->sp + search.found.values[REGISTER_FP] - search.found.values[REGISTER_SP];
    if (!registers_known(&search.found, REGISTER_FP) ||
        !registers_known(&search.found, REGISTER_SP) ||
        !step_follows_call(memory, memory_word(memory, pointer + 8), NULL))
        return false;
    registers_set(registers, REGISTER_FP, pointer);
    return true;
}
