/*
 * The top frame of a thread that was running Java code. Until a frame is built, and again after it
 * is taken down, the link register and the frame pointer are the caller's.
 */
#include "base/registers_aarch64.h"
#include "base/signature_aarch64.h"
#include "symbols/hotspot/method.h"
#include "unwind/instruction_aarch64.h"
#include "unwind/java.h"

enum { REGISTER_BYTECODE = 22 };
enum { MAX_PROLOGUE_BYTES = 512, MAX_EPILOGUE_BYTES = 48, MAX_LOCALS_BYTES = 1 << 19 };

struct top {
    const struct hotspot *vm;
    const uint64_t *values; /* of the registers */
    uint64_t link;          /* without its signature */
    struct hotspot_frame *frame;
};

static void leave_by_link(const struct top *top, uint64_t sp)
{
    top->frame->caller = (struct hotspot_position){top->link, sp, top->values[REGISTER_FP]};
}

/* The interpreter is given its caller's stack pointer in this register. */
static uint64_t sender_sp(const struct top *top)
{
    return top->values[top->vm->release >= 20 ? 19 : 13];
}

/* What the instructions from the pc to END still do, up to the first return, call or jump. */
struct remainder {
    uint64_t end;
    int64_t sp_change;
    bool moves_link, returns, is_unclear;
};

static struct remainder read_ahead(const struct top *top, uint64_t end)
{
    struct remainder rest = {.end = top->frame->pc};
    for (; rest.end < end; rest.end += 4) {
        struct operation in = operation_at(top->vm->memory, rest.end);
        bool is_transfer = in.kind == OPERATION_LOAD || in.kind == OPERATION_STORE;
        rest.returns = in.kind == OPERATION_RETURN;
        if (in.kind >= OPERATION_CALL && in.kind != OPERATION_BRANCH)
            break;
        rest.moves_link |= is_transfer && (in.first == REGISTER_LR || in.second == REGISTER_LR);
        if (is_transfer && in.base == REGISTER_SP)
            rest.sp_change += in.change;
        else if (in.first == REGISTER_SP && in.kind == OPERATION_ADD && in.base == REGISTER_SP &&
                 !in.factor)
            rest.sp_change += in.offset;
        else
            rest.is_unclear |= in.first == REGISTER_SP;
    }
    return rest;
}

static void read_compiled(const struct top *top)
{
    struct hotspot_frame *frame = top->frame;
    uint64_t sp = top->values[REGISTER_SP];
    uint64_t complete = frame->blob.code + (uint16_t)hotspot_read(top->vm, frame->blob.address,
                                                                  VM_BLOB_FRAME_COMPLETE);
    /* Nothing records what is inlined at an arbitrary instruction, so only the method is given. */
    frame->scope = (struct hotspot_scope){frame->blob.method, .bytecode = -1};
    if (!frame->blob.frame_bytes) {
        leave_by_link(top, sp); /* a method handle's intrinsic, which only jumps on */
        return;
    }
    bool is_prologue = frame->pc < complete;
    struct remainder rest =
        read_ahead(top, is_prologue ? MIN(complete, frame->pc + MAX_PROLOGUE_BYTES)
                                    : frame->pc + MAX_EPILOGUE_BYTES);
    if (is_prologue && rest.moves_link && !rest.is_unclear) {
        leave_by_link(top, sp + (uint64_t)rest.sp_change + frame->blob.frame_bytes);
        return;
    }
    /* Without a caller, the code is followed to its return. */
    if (is_prologue ? rest.is_unclear || rest.sp_change || rest.end < complete : rest.returns)
        frame->caller = (struct hotspot_position){0};
}

static void read_interpreted(const struct top *top, bool has_frame)
{
    struct hotspot_frame *frame = top->frame;
    struct hotspot_method method;
    uint64_t sp = top->values[REGISTER_SP], fp = top->values[REGISTER_FP];
    uint64_t bytecode = top->values[REGISTER_BYTECODE];
    /* Compiled code that has just called may have left an older frame's values in the registers. */
    bool is_entered = hotspot_code_heap_at(top->vm, top->link) &&
                      !hotspot_is_interpreter(top->vm, top->link) &&
                      sender_sp(top) - sp < MAX_LOCALS_BYTES && (fp < sp || fp >= sender_sp(top));
    if (has_frame && !is_entered && hotspot_read_method(top->vm, frame->scope.method, &method) &&
        bytecode - method.code < method.code_size) {
        frame->scope.bytecode = (int32_t)(bytecode - method.code);
        return;
    }
    if (has_frame && !is_entered && frame->is_exact)
        return;
    *frame = (struct hotspot_frame){HOTSPOT_INTERPRETED, .pc = frame->pc};
    if (is_entered)
        leave_by_link(top, sender_sp(top));
}

bool java_read_running_aarch64(const struct hotspot *vm, const struct registers *registers,
                               struct hotspot_frame *out)
{
    const uint64_t *values = registers->values;
    struct top top = {vm, values, signature_strip(vm->memory, values[REGISTER_LR]), out};
    struct hotspot_position at = {values[REGISTER_PC], values[REGISTER_SP], values[REGISTER_FP]};
    if (!registers_known(registers, REGISTER_LR))
        top.link = 0;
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
    /* An adapter into the interpreter saves the sp, and then lowers it for the arguments. */
    if (strstr(name, "adapters"))
        leave_by_link(&top, sender_sp(&top) - at.sp < MIN_PAGE_BYTES ? sender_sp(&top) : at.sp);
    else if (starts_with(name, "vtable") || starts_with(name, "InlineCache"))
        leave_by_link(&top, at.sp);
    return true;
}
