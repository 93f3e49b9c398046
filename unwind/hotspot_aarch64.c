#include "base/signature_aarch64.h"
#include "unwind/hotspot.h"

/*
 * The interpreter keeps the machine's sp below the most operands that a method can have, and builds
 * an interpreted callee's frame in that room. So the sp that the callee saves may be below its own
 * frame, and the words above it are stale. The caller saves the top of its operands before a call.
 */
static void find_operands(const struct hotspot *vm, uint64_t lowest,
                          struct hotspot_position *caller)
{
    enum { MAX_WORDS = 1 << 17 };
    uint64_t top = memory_word(vm->memory, hotspot_slot(caller->fp, HOTSPOT_SLOT_LAST_SP));
    /* Newer releases save a number of words from the frame pointer. */
    if (top && -top < MAX_WORDS)
        top = caller->fp + 8 * top;
    if (top >= lowest && top < caller->fp)
        caller->sp = top;
    else if (caller->sp < lowest)
        caller->sp = lowest;
}

const struct hotspot_processor hotspot_aarch64 = {
    .bytecode_slot = -9,
    .call_slot = -8,
    .frame_pointer = 58,
    .strip_signature = signature_strip,
    .find_operands = find_operands,
};
