#include "unwind/hotspot.h"

#include <string.h>

#include "symbols/hotspot/method.h"

static uint64_t slot(const struct hotspot *vm, uint64_t base, int index)
{
    return memory_word(vm->memory, hotspot_slot(base, index));
}

uint64_t hotspot_return_at(const struct hotspot *vm, uint64_t address)
{
    const struct hotspot_processor *processor = hotspot_processor_of(vm);
    uint64_t word = memory_word(vm->memory, address);
    return processor->strip_signature ? processor->strip_signature(vm->memory, word) : word;
}

/* Every frame begins with the return address and the caller's frame pointer, just below END. */
static struct hotspot_position caller_above(const struct hotspot *vm, uint64_t end)
{
    return (struct hotspot_position){hotspot_return_at(vm, end - 8), end, slot(vm, end, -2)};
}

static void find_operands(const struct hotspot *vm, uint64_t lowest,
                          struct hotspot_position *caller)
{
    const struct hotspot_processor *processor = hotspot_processor_of(vm);
    if (processor->find_operands && hotspot_is_interpreter(vm, caller->pc))
        processor->find_operands(vm, lowest, caller);
}

bool hotspot_read_anchor(const struct hotspot *vm, uint64_t anchor, struct hotspot_position *out)
{
    *out = (struct hotspot_position){hotspot_read(vm, anchor, VM_ANCHOR_PC),
                                     hotspot_read(vm, anchor, VM_ANCHOR_SP),
                                     hotspot_read(vm, anchor, VM_ANCHOR_FP)};
    if (out->sp && !out->pc)
        out->pc = hotspot_return_at(vm, out->sp - 8);
    return out->sp;
}

static bool leave_by_pointer(const struct hotspot *vm, struct hotspot_position at,
                             struct hotspot_frame *out)
{
    if (at.fp < at.sp || at.fp % 8)
        return false;
    out->caller = caller_above(vm, at.fp + 16);
    return true;
}

static bool read_interpreted(const struct hotspot *vm, struct hotspot_position at,
                             struct hotspot_frame *out)
{
    struct hotspot_method method;
    out->kind = HOTSPOT_INTERPRETED;
    if (!leave_by_pointer(vm, at, out) ||
        !hotspot_read_method(vm, out->scope.method = slot(vm, at.fp, HOTSPOT_SLOT_METHOD), &method))
        return false;
    /* The callee's locals, or an adapter's arguments, have extended the caller's frame. */
    out->caller.sp = slot(vm, at.fp, HOTSPOT_SLOT_CALLER_SP);
    find_operands(vm, at.fp + 16, &out->caller);
    /* An entry frame is read by its frame pointer alone, and its sp can be too low as well. */
    if (out->caller.pc == vm->call_stub_return && out->caller.sp <= at.fp)
        out->caller.sp = at.fp + 16;
    uint64_t bytecode = slot(vm, at.fp, hotspot_bytecode_slot(vm));
    /* During a collection, JDK 8 stores a bytecode index in this slot instead of a pointer. */
    if (vm->release != 8 || bytecode >= method.code_size)
        bytecode -= method.code;
    out->is_exact = method.is_native || bytecode < method.code_size;
    out->scope.bytecode = bytecode < method.code_size ? (int32_t)bytecode : -1;
    return out->caller.sp > at.fp;
}

static void read_compiled(const struct hotspot *vm, struct hotspot_position at,
                          struct hotspot_frame *out)
{
    const struct hotspot_blob *blob = &out->blob;
    out->kind = HOTSPOT_COMPILED;
    if (hotspot_is_deopt_handler(vm, blob, at.pc))
        out->pc = memory_word(vm->memory,
                              at.sp + hotspot_read(vm, blob->address, VM_COMPILED_ORIGINAL_PC));
    bool is_wrapper = strcmp(blob->name, "native nmethod") == 0;
    bool has_scope = !is_wrapper && hotspot_find_scope(vm, blob, out->pc, &out->scope);
    if (!has_scope)
        out->scope = (struct hotspot_scope){blob->method, .bytecode = -1};
    out->is_exact = is_wrapper || has_scope;
}

bool hotspot_read_frame(const struct hotspot *vm, struct hotspot_position at,
                        struct hotspot_frame *out)
{
    *out = (struct hotspot_frame){.kind = HOTSPOT_STUB, .pc = at.pc, .is_exact = true};
    if (hotspot_is_interpreter(vm, at.pc))
        return read_interpreted(vm, at, out);
    if (!hotspot_find_blob(vm, at.pc, &out->blob))
        return false;
    const char *name = out->blob.name;
    if (at.pc == vm->call_stub_return || strncmp(name, "upcall", 6) == 0) {
        out->kind = HOTSPOT_ENTRY;
        if (!leave_by_pointer(vm, at, out))
            return false;
        if (at.pc == vm->call_stub_return)
            out->anchor = slot(vm, at.fp, hotspot_processor_of(vm)->call_slot) +
                          hotspot_value(vm, VM_CALL_ANCHOR);
        return true;
    }
    if (out->blob.method)
        read_compiled(vm, at, out);
    else if (!out->blob.frame_bytes && strstr(name, "continuation"))
        out->kind = HOTSPOT_BARRIER;
    if (out->blob.frame_bytes) {
        out->caller = caller_above(vm, at.sp + out->blob.frame_bytes);
        find_operands(vm, out->caller.sp, &out->caller);
    }
    return true;
}
