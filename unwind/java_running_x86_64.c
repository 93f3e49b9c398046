/*
 * The top frame of a thread that was running Java code. The stack is never searched for a likely
 * return address, since a stale one would lead to frames that are no longer there.
 */
#include "base/registers_x86_64.h"
#include "symbols/hotspot/method.h"
#include "unwind/instruction_x86_64.h"
#include "unwind/java.h"

enum { PUSH_FP = 0x55, POP_FP = 0x5d, RETURN = 0xc3, LEAVE = 0xc9, STORE = 0x89 };
enum { MAX_PROLOGUE = 32, MAX_EPILOGUE = 8 };

struct top {
    const struct hotspot *vm;
    const uint64_t *values; /* of the registers */
    struct hotspot_frame *frame;
};

static uint64_t word_at(const struct top *top, uint64_t address)
{
    return memory_word(top->vm->memory, address);
}

/* The return address is DEPTH bytes above the sp. If IS_SAVED, the caller's fp is just below it. */
static void leave_at(const struct top *top, uint64_t depth, bool is_saved)
{
    uint64_t slot = top->values[REGISTER_SP] + depth;
    top->frame->caller = (struct hotspot_position){
        word_at(top, slot), slot + 8, is_saved ? word_at(top, slot - 8) : top->values[REGISTER_FP]};
}

static bool adjusts_stack(const struct instruction *in)
{
    return (in->opcode == 0x81 || in->opcode == 0x83) && in->rm == MACHINE_SP;
}

/* The pushes that remain in the prologue tell how much of the frame is already built. */
static void leave_prologue(const struct top *top, uint64_t complete)
{
    uint64_t depth = top->frame->blob.frame_bytes - 8, pc = top->frame->pc;
    bool is_saved = true;
    struct instruction in;
    for (int i = 0; i < MAX_PROLOGUE && pc < complete; i++, pc += in.length) {
        if (!instruction_decode(top->vm->memory, pc, &in))
            break;
        bool pushes = in.opcode == PUSH_FP && in.reg == MACHINE_FP;
        depth -= pushes ? 8 : adjusts_stack(&in) ? (uint64_t)in.immediate : 0;
        is_saved &=
            !pushes && !(in.opcode == STORE && in.reg == MACHINE_FP && in.base == MACHINE_SP);
    }
    top->frame->caller = (struct hotspot_position){0};
    if (pc == complete && depth < top->frame->blob.frame_bytes)
        leave_at(top, depth, is_saved);
}

/* The frame is already gone if a return follows with no stack adjustment before it. */
static bool leave_epilogue(const struct top *top)
{
    uint64_t depth = 0, pc = top->frame->pc;
    struct instruction in;
    for (int i = 0; i < MAX_EPILOGUE && instruction_decode(top->vm->memory, pc, &in); i++) {
        if (in.opcode == RETURN) {
            leave_at(top, depth, depth);
            return true;
        }
        if (adjusts_stack(&in) || in.opcode == LEAVE || in.opcode == 0xe8 || in.opcode == 0xe9 ||
            in.opcode == 0xeb || in.opcode == 0xff)
            break;
        depth += in.opcode == POP_FP && in.reg == MACHINE_FP ? 8 : 0;
        pc += in.length;
    }
    return false;
}

static void read_compiled(const struct top *top)
{
    struct hotspot_frame *frame = top->frame;
    uint64_t complete = frame->blob.code + (uint16_t)hotspot_read(top->vm, frame->blob.address,
                                                                  VM_BLOB_FRAME_COMPLETE);
    /* Nothing records what is inlined at an arbitrary instruction, so only the method is given. */
    frame->scope = (struct hotspot_scope){frame->blob.method, .bytecode = -1};
    if (!frame->blob.frame_bytes)
        leave_at(top, 0, false); /* a method handle's intrinsic, which only jumps on */
    else if (frame->pc < complete)
        leave_prologue(top, complete);
    else
        leave_epilogue(top);
}

/* Before a method's frame is built, r13 has its caller's stack pointer. */
static bool leave_method_entry(const struct top *top)
{
    enum { MAX_LOCALS_BYTES = 1 << 19, MAX_ARGUMENT_BYTES = 2048 };
    const uint64_t *values = top->values;
    uint64_t sp = values[REGISTER_SP], fp = values[REGISTER_FP], caller_sp = values[REGISTER_R13];
    if (caller_sp - sp > MAX_LOCALS_BYTES)
        return false;
    struct hotspot_position *caller = &top->frame->caller;
    if (fp >= sp && fp < caller_sp) {
        *caller = (struct hotspot_position){word_at(top, fp + 8), caller_sp, word_at(top, fp)};
        return true;
    }
    /* The return address is just below any arguments, or in rax while the locals are cleared. */
    *caller = (struct hotspot_position){values[REGISTER_RAX], caller_sp, fp};
    for (uint64_t at = caller_sp - 8; at >= sp && caller_sp - at <= MAX_ARGUMENT_BYTES; at -= 8) {
        if (hotspot_code_heap_at(top->vm, word_at(top, at))) {
            caller->pc = word_at(top, at);
            break;
        }
    }
    return true;
}

/* After a call, the interpreter reloads r13 from its frame. Until then, r13 and rbx have whatever
 * the callee left in them, which can look like a caller's stack pointer. */
static bool is_back_from_call(const struct top *top)
{
    enum { MAX_RELOAD = 5, MACHINE_R13 = 13, LOAD = 0x8b, LOAD_ADDRESS = 0x8d, STORE_VALUE = 0xc7 };
    uint64_t pc = top->frame->pc;
    struct instruction in;
    for (int i = 0; i < MAX_RELOAD && instruction_decode(top->vm->memory, pc, &in); i++) {
        if (in.opcode == LOAD && in.reg == MACHINE_R13)
            return in.base == MACHINE_FP &&
                   in.displacement == INT64_C(8) * hotspot_bytecode_slot(top->vm);
        if ((in.opcode != LOAD && in.opcode != LOAD_ADDRESS && in.opcode != STORE_VALUE) ||
            in.reg == MACHINE_FP)
            break;
        pc += in.length;
    }
    return false;
}

/* Before a frame is built and after it is left, the frame pointer belongs to an older frame. */
static void read_interpreted(const struct top *top, bool has_frame)
{
    enum { FIXED_BYTES = 64 };
    struct hotspot_frame *frame = top->frame, whole = *frame;
    struct hotspot_method method;
    uint64_t r13 = top->values[REGISTER_R13], sp = top->values[REGISTER_SP];
    uint64_t fp = top->values[REGISTER_FP], caller_sp = top->values[REGISTER_RBX];
    if (has_frame && whole.is_exact && is_back_from_call(top))
        return;
    if (has_frame && hotspot_read_method(top->vm, frame->scope.method, &method) &&
        r13 - method.code < method.code_size) {
        frame->scope.bytecode = (int32_t)(r13 - method.code);
        return;
    }
    *frame = (struct hotspot_frame){HOTSPOT_INTERPRETED, .pc = frame->pc};
    if (leave_method_entry(top))
        return;
    /* During a return, rbx holds the caller's sp. Later, r13 holds the return address. */
    if (caller_sp - sp < MIB && caller_sp <= fp)
        frame->caller = (struct hotspot_position){
            hotspot_code_heap_at(top->vm, r13) ? r13 : word_at(top, sp), caller_sp, fp};
    else if (has_frame && whole.is_exact && sp + FIXED_BYTES <= fp)
        *frame = whole;
    else if (fp > sp && fp - sp <= FIXED_BYTES + 16) /* the frame is being built */
        frame->caller =
            (struct hotspot_position){word_at(top, fp + 8), word_at(top, fp - 8), word_at(top, fp)};
}

/* An adapter first sets r13. Then it moves the arguments and the return address. */
static void leave_adapter(const struct top *top)
{
    uint64_t sp = top->values[REGISTER_SP], caller_sp = top->values[REGISTER_R13];
    bool is_on_stack = hotspot_code_heap_at(top->vm, word_at(top, sp));
    if (caller_sp - sp < MIN_PAGE_BYTES)
        top->frame->caller =
            (struct hotspot_position){is_on_stack ? word_at(top, sp) : top->values[REGISTER_RAX],
                                      caller_sp, top->values[REGISTER_FP]};
    else if (is_on_stack)
        leave_at(top, 0, false);
}

bool java_read_running_x86_64(const struct hotspot *vm, const struct registers *registers,
                              struct hotspot_frame *out)
{
    const uint64_t *values = registers->values;
    struct top top = {vm, values, out};
    struct hotspot_position at = {values[REGISTER_PC], values[REGISTER_SP], values[REGISTER_FP]};
    bool has_frame = hotspot_read_frame(vm, at, out);
    if (hotspot_is_interpreter(vm, at.pc)) {
        read_interpreted(&top, has_frame);
        return true;
    }
    if (!has_frame || out->kind == HOTSPOT_ENTRY)
        return has_frame;
    if (out->kind == HOTSPOT_COMPILED) {
        read_compiled(&top);
        return true;
    }
    const char *name = out->blob.name;
    out->kind = HOTSPOT_STUB;
    out->caller = (struct hotspot_position){0};
    if (starts_with(name, "vtable") || starts_with(name, "InlineCache"))
        leave_at(&top, 0, false);
    else if (strstr(name, "adapters"))
        leave_adapter(&top);
    return true;
}
